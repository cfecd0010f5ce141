"""Soaks a live mesh, then checks its counts and its use of the machine. Needs root, ip and nft."""

import argparse
import asyncio
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from soak.audit import audit
from soak.faults import Faults
from soak.mesh import Mesh
from soak.network import Network
from soak.operating import Operator
from soak.shoppers import Shoppers
from soak.traffic import Traffic
from soak.usage import Usage

# The network has no way out, and the kernel ends every process in it when this one ends.
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]


async def soak(folder, seconds, kills, seed):
    """Gives the faults that it finds."""
    network = Network()
    mesh = Mesh(folder, network)
    await mesh.start()
    async with Traffic(mesh, random.Random(f"traffic {seed}")) as traffic:
        faults, operator = Faults(mesh, network, seed), Operator(mesh, traffic)
        usage, shoppers = Usage(mesh), Shoppers(mesh, traffic, random.Random(f"shop {seed}"))
        await shoppers.open()
        async with asyncio.TaskGroup() as tasks:
            endless = [tasks.create_task(each) for each in (mesh.watch(), traffic.run())]
            await asyncio.gather(
                faults.kill(kills, seconds),
                faults.partition(seconds),
                operator.change(seconds),
                usage.measure(seconds),
            )
            for task in endless:
                task.cancel()
        found = await shoppers.close()
        faults.kill_one("coordinator")
        results = await operator.stop()
    print(*(f"{count} {what}" for what, count in (faults.done + operator.done).items()), sep=", ")
    print(f"{traffic.retries} requests met an agent that was down, and were sent again")
    return found + audit(folder, traffic.visits, results) + usage.growth()


def main():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if os.getpid() != 1:
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, "-u", "-m", "soak", *sys.argv[1:]])
    folder = Path(tempfile.mkdtemp(prefix="meshbandit-soak-"))
    print(f"Journals and logs are in {folder}, which is kept if a check fails")
    if found := asyncio.run(soak(folder, 60 * given.minutes, given.kills, given.seed)):
        sys.exit("\n".join(["The soak has failed:", *found]))
    shutil.rmtree(folder)
    print("The counts add up, and memory, descriptors and disk are flat")


if __name__ == "__main__":
    main()
