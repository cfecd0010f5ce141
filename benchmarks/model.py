"""Models the time to a decision as the hops that must follow one another, from ``check``."""

from collections.abc import Iterator
from pathlib import Path

import networkx as nx

from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario
from meshbandit_lab._simulation import describe

_HOP_SECONDS = (0.05, 0.2)


def measure(folder: Path) -> Iterator[str]:
    for sites in (10, 100, 1_000, 10_000):
        settings = {"agents": sites, "topology": "regular:4", "horizon": 10**6}
        problem = load_problem(load_scenario(None, settings))
        graph = problem.graph
        depth = nx.eccentricity(nx.Graph(graph.edges.tolist()), graph.centre)
        for each in describe(problem)["predictions"]:
            if each["policy"].startswith("drrb"):
                hops = each["messages_to_decide"] / len(graph.arcs)
            elif each["policy"] == "tally[goal=decide]":
                hops = each["messages_to_decide"] / (2 * (sites - 1)) * 2 * depth
            else:
                continue
            times = " and ".join(f"{hops * seconds:,.0f} s" for seconds in _HOP_SECONDS)
            yield (
                f"{sites:,} sites, depth {depth}, {each['policy']}: {each['decided_at']:,} slots,"
                f" {hops:,.0f} hops, {times}"
            )
