"""Checks the model of time to a decision, with real delay between network namespaces.

It needs root, iproute2, vde-switch and vde-wirefilter. All traffic stays among its own namespaces.
"""

import json
import os
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import COMMAND, Figure

_HOSTS, _HOP_SECONDS = 4, 0.05
_ECHO = """
import socket, sys, time
with socket.socket(type=socket.SOCK_DGRAM) as end:
    end.bind(("", 7401)); end.settimeout(20)
    times = []
    for _ in range(11):
        started = time.perf_counter()
        if sys.argv[1:]:
            end.sendto(b"x", (sys.argv[1], 7401)); end.recv(9)
        else:
            print(flush=True); end.sendto(*end.recvfrom(9))
        times.append(time.perf_counter() - started)
    print(sorted(times)[5] / 2)
"""


def measure(folder: Path) -> Iterator[Figure | str]:
    with ExitStack() as stack:
        hosts = _network(stack, folder)
        echo = _start(stack, hosts[1], COMMAND[0], "-c", _ECHO)
        assert echo.stdout is not None
        echo.stdout.readline()
        hop = float(_start(stack, hosts[0], COMMAND[0], "-c", _ECHO, _address(1)).communicate()[0])
        yield Figure("one hop, ms", [1e3 * hop])
        for policy, hops_a_round in (("drrb[radius=tight]", 1), ("tally[goal=decide]", 4)):
            words = "--agents", _HOSTS, "--arms", 3, "--topology", "path", "--policy", policy
            hub = _start(
                stack,
                hosts[0],
                *COMMAND,
                "coordinator",
                *words,
                "--json",
                "--no-report",
                "--out",
                folder / policy,
            )
            for host in hosts:
                _start(stack, host, *COMMAND, "agent", "--join", f"tcp://{_address(0)}:7400")
            summary = json.loads(hub.communicate(timeout=300)[0])
            rounds, seconds = summary["communication"]["rounds"], summary["seconds"]["learning"]
            yield Figure(f"{policy}, seconds for {rounds} rounds", [seconds])
            yield Figure(f"{policy}, measured / model", [seconds / (rounds * hops_a_round * hop)])


def _address(host: int) -> str:
    return f"192.0.2.{host + 1}"


def _start(stack: ExitStack, namespace: str, *words: object) -> "subprocess.Popen[str]":
    process = subprocess.Popen(
        ["ip", "netns", "exec", namespace, *map(str, words)],
        stdin=subprocess.PIPE,  # wirefilter ends when this does.
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "MESHBANDIT_TOKEN": "benchmark"},
        text=True,
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def _network(stack: ExitStack, folder: Path) -> list[str]:
    """Each host reaches one bridge through a wire that has half a hop's delay."""

    def ip(namespace: str, command: str) -> None:
        subprocess.run(["ip", "-n", namespace, *command.split()], check=True)

    prefix = f"mb-{secrets.token_hex(3)}"
    switch, *hosts = names = [f"{prefix}-{number}" for number in range(_HOSTS + 1)]
    for name in names:
        subprocess.run(["ip", "netns", "add", name], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", name])
        ip(name, "link set lo up")
    ip(switch, "link add middle up type bridge")
    for number, host in enumerate(hosts):
        ip(switch, f"link add side{number} up type bridge")
        ip(
            switch,
            f"link add cable{number} up master side{number} type veth peer eth0 netns {host}",
        )
        ip(host, f"address add {_address(number)}/24 dev eth0")
        ip(host, "link set eth0 up")
        for tap, bridge in ((f"near{number}", f"side{number}"), (f"far{number}", "middle")):
            ip(switch, f"tuntap add {tap} mode tap")
            ip(switch, f"link set {tap} up master {bridge}")
        plug = folder / f"plug{number}"
        _start(stack, switch, "vde_switch", "--hub", "--tap", f"near{number}", "--sock", plug)
        deadline = time.monotonic() + 10
        while not (plug / "ctl").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        _start(
            stack, switch, "wirefilter", "-v", f"{plug}:tap://far{number}", "-d", 500 * _HOP_SECONDS
        )
    return hosts
