"""DISROPT's consensus on the same ring, under mpirun. It prints the rounds per second."""

import sys
import time

import numpy as np

from benchmarks.references.floor import neighbours


def main(rounds: int, arms: int) -> None:
    from disropt.agents import Agent
    from disropt.algorithms import Consensus
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    site, others = world.Get_rank(), neighbours(world.Get_rank(), world.Get_size())
    weights = dict.fromkeys([site, *others], 1 / (1 + len(others)))
    agent = Agent(in_neighbors=others, out_neighbors=others, in_weights=weights, auto_local=False)
    consensus = Consensus(agent, np.full((arms, 1), float(site)), enable_log=False)
    consensus.run(iterations=20)
    world.Barrier()
    started = time.perf_counter()
    consensus.run(iterations=rounds)
    world.Barrier()
    if site == 0:
        print(rounds / (time.perf_counter() - started))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
