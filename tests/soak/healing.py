"""Eight hosts go on counting with no coordinator while links fail, and a new one collects it all.

It must run as the first process of its own namespaces, as tests/system/test_healing.py starts it.
"""

import asyncio
import shutil
import sys
import time
from pathlib import Path
from random import Random

import networkx as nx

from soak.mesh import Mesh
from soak.network import Network
from soak.traffic import Traffic

SITES = [f"site{number}" for number in range(8)]
PATIENCE_SECONDS = 4
SETTINGS = "--topology", "ring:4", "--patience", PATIENCE_SECONDS, "--period", 0.5
SETTINGS += "--reward-window", 1, "--min-duration", 0, "--delta", 1e-9


async def heal(folder, failures, random):
    network = Network()
    mesh = Mesh(folder, network, SITES, SETTINGS)
    await mesh.start()
    async with Traffic(mesh, random) as traffic:
        visiting = asyncio.create_task(traffic.run())
        first = await traffic.wait_for_status(SITES[0], lambda status: status["requests"])
        mesh.processes["coordinator"].kill()
        await mesh.exit_code("coordinator")
        shutil.rmtree(folder / "coordinator"), shutil.rmtree(folder / "result")
        working, for_good, passing = nx.relabel_nodes(_ring(), SITES.__getitem__), [], []
        for turn in range(failures):
            working.add_edges_from(passing)
            spare = sorted(set(map(frozenset, working.edges)) - _bridges(working), key=sorted)
            passing = [tuple(random.choice(spare))]
            working.remove_edges_from(passing)
            network.cut_links(for_good + passing)
            if turn % 2 == 0:
                for_good, passing = for_good + passing, []
            print(f"counting resumed after {await _seconds_to_resume(traffic):.1f} s")
        await traffic.close(*SITES)
        visiting.cancel()
        mesh.launch("coordinator")
        while not (await mesh.command("experiment", "list"))["experiments"][0]["requests"]:
            await asyncio.sleep(0.2)
        links_down = [
            each["links_down"] for each in (await mesh.command("site", "list"))["sites"].values()
        ]
        summary = await mesh.command("stop")
    rewarded = sum(each["rewarded"] for each in summary["rewards"].values())
    acknowledged = sum(bool(visit.accepted) for visit in traffic.visits)
    print(f"{rewarded} of {acknowledged} rewards, with {len(for_good)} links down for good")
    assert rewarded == acknowledged > 0 and not summary["incomplete_sites"]
    assert sum(map(len, links_down)) >= 2 * len(for_good)
    assert [each["epoch"] for each in summary["epochs"]] == [first["epoch"]]


def _ring():
    return nx.circulant_graph(len(SITES), [1, 2])


def _bridges(graph):
    return set(map(frozenset, nx.bridges(graph)))


async def _seconds_to_resume(traffic):
    """Until every site's evidence has more requests than had been made when the link failed."""
    began, served = time.monotonic(), len(traffic.visits)
    for site in SITES:
        await traffic.wait_for_status(site, lambda status: status["requests"] > served)
    return time.monotonic() - began


if __name__ == "__main__":
    asyncio.run(heal(Path(sys.argv[1]), int(sys.argv[2]), Random(int(sys.argv[3]))))
