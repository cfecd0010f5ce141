"""The least that a round can cost: blocking pyzmq with CURVE, only passing messages on a ring."""

import multiprocessing
import os
import sys
import time
from typing import Any

import zmq


def neighbours(site: int, sites: int) -> list[int]:
    return sorted({(site + step) % sites for step in (-2, -1, 1, 2)} - {site})


def _exchange(
    site: int,
    rounds: int,
    size: int,
    ports: Any,
    barrier: Any,
    seconds: Any,
    keys: tuple[bytes, bytes],
    is_pinned: bool,
) -> None:
    if is_pinned:  # As ``run`` schedules its agents.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[site * len(cores) // len(ports)]})
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    with zmq.Context() as context:
        router = context.socket(zmq.ROUTER)
        router.curve_server, router.curve_secretkey = True, keys[1]
        ports[site] = router.bind_to_random_port("tcp://127.0.0.1")
        barrier.wait()
        dealers = [context.socket(zmq.DEALER) for _ in neighbours(site, len(ports))]
        for dealer, other in zip(dealers, neighbours(site, len(ports)), strict=True):
            dealer.curve_serverkey = dealer.curve_publickey = keys[0]
            dealer.curve_secretkey = keys[1]
            dealer.connect(f"tcp://127.0.0.1:{ports[other]}")
        payload = bytes(size)
        for count in (20, rounds):  # The first few wait for the handshakes.
            barrier.wait()
            started = time.perf_counter()
            for _ in range(count):
                for dealer in dealers:
                    dealer.send(payload)
                for _ in dealers:
                    router.recv()
                    router.recv()
        seconds[site] = time.perf_counter() - started
        barrier.wait()
        context.destroy(linger=0)


def main(sites: int, rounds: int, size: int, is_pinned: int) -> None:
    """Prints the rounds per second."""
    fork = multiprocessing.get_context("fork")
    ports, seconds = fork.Array("i", sites), fork.Array("d", sites)
    shared = (rounds, size, ports, fork.Barrier(sites), seconds, zmq.curve_keypair(), is_pinned)
    processes = [fork.Process(target=_exchange, args=(site, *shared)) for site in range(sites)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    print(rounds / max(seconds[:]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
