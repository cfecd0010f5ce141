import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshbandit._base import InputError
from meshbandit_coordinator._graphs import Graph, build_graph, is_generated


def generated(spec, count, seed=0):
    return build_graph(spec, None, default_count=count, seed=seed)[0]


def pairs(array):
    return [tuple(pair) for pair in array.tolist()]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (None, nx.circulant_graph(8, [1, 2])),
        (None, nx.complete_graph(4)),
        ("ring:2", nx.cycle_graph(7)),
        ("ring:6", nx.complete_graph(3)),
        ("complete", nx.complete_graph(6)),
        ("path", nx.path_graph(5)),
        ("star", nx.star_graph(5)),
        ("grid", nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4))),
        ("grid", nx.Graph([(0, 1), (1, 2), (3, 4), (0, 3), (1, 4)])),
        ("directed-ring", nx.cycle_graph(5, nx.DiGraph)),
        ("erdos-renyi:1", nx.complete_graph(7)),
    ],
)
def test_each_generator_gives_its_graph(spec, expected):
    graph = generated(spec, len(expected))
    assert graph.directed == expected.is_directed()
    assert set(pairs(graph.arcs)) == set(expected.to_directed().edges)
    assert graph.diameter == nx.diameter(expected)


@pytest.mark.parametrize(
    "spec", [None, "complete", "path", "star", "grid", "directed-ring", "erdos-renyi:0.5"]
)
def test_one_site_is_a_graph(spec):
    graph = generated(spec, 1)
    assert (graph.sites, graph.diameter, graph.centre) == (("site-0",), 0, 0)
    assert graph.edges.shape == graph.arcs.shape == (0, 2)
    assert [tree.tolist() for tree in graph.trees()] == [[-1], [-1]]


def test_sites_are_placed_in_order():
    graph = build_graph("star", ["z", "a", "m"], default_count=8, seed=0)[0]
    assert (graph.sites, pairs(graph.edges)) == (("z", "a", "m"), [(0, 1), (0, 2)])


@pytest.mark.parametrize("spec", ["regular:2", "regular:3", "regular:18", "erdos-renyi:0.15"])
def test_a_random_graph_is_connected_and_follows_the_seed(spec):
    first, again, other = (pairs(generated(spec, 20, seed).edges) for seed in (1, 1, 2))
    assert first == again != other
    assert len(nx.node_connected_component(nx.Graph(first), 0)) == 20


@given(st.integers(2, 12), st.integers(2, 23), st.integers(0, 99))
def test_regular_graphs_are_regular(half, degree, seed):
    degree = min(degree, 2 * half - 1)
    graph = generated(f"regular:{degree}", 2 * half, seed)
    assert np.bincount(graph.edges.ravel()).tolist() == [degree] * 2 * half


def test_erdos_renyi_gives_each_pair_the_same_chance():
    counts = np.zeros((12, 12))
    for seed in range(300):
        counts[*generated("erdos-renyi:0.6", 12, seed).edges.T] += 1
    shares = counts[np.triu_indices(12, 1)] / 300
    assert shares.mean() == pytest.approx(0.6, abs=0.015)
    assert shares == pytest.approx(0.6, abs=0.12)


@pytest.mark.parametrize(
    ("spec", "count", "cause"),
    [
        ("rign:4", 8, "did you mean 'ring:4'"),
        ("absent.gml", 8, "no such file"),
        ("", 8, "no such file"),
        ("ring", 8, "as in ring:4"),
        ("ring:0", 8, "number of neighbours"),
        ("ring:3", 8, "must be even"),
        ("star:3", 8, "takes no number"),
        ("regular:8", 8, "at least 9 sites"),
        ("regular:3", 7, "must be even"),
        ("regular:1", 8, "was connected"),
        ("erdos-renyi:nan", 8, "chance of a link"),
        ("erdos-renyi:1e-300", 8, "was connected"),
        ("complete", 10_000, "the limit"),
        ("path", 10**12, "10,000 sites"),
        ("path", 0, "from 1"),
    ],
)
def test_a_bad_spec_is_refused(spec, count, cause):
    with pytest.raises(InputError, match=cause):
        generated(spec, count)


def test_specs_are_told_from_files():
    assert all(map(is_generated, ["ring:4", "ring:x", "Star", "erdos-renyi:0.5"]))
    assert not any(map(is_generated, ["./star", "ring.gml", "C:\\mesh.gml", "rign:4"]))


# Few shortcuts leave a deep graph and many a shallow one, which are searched in different ways.
@pytest.mark.parametrize("shortcuts", [1, 60])
@given(st.integers(2, 140), st.booleans(), st.integers(0, 999))
def test_distances_and_trees_agree_with_networkx(shortcuts, count, directed, seed):
    drawn = nx.gnm_random_graph(count, shortcuts, seed, directed)
    (nx.add_cycle if directed else nx.add_path)(drawn, range(count))
    graph = Graph.from_pairs([str(node) for node in drawn], list(drawn.edges), directed)
    hops = nx.floyd_warshall_numpy(drawn)
    assert pairs(graph.arcs) == sorted(drawn.to_directed().edges, key=lambda arc: arc[::-1])
    assert graph.diameter == hops.max()
    assert graph.hops_from(seed % count).tolist() == hops[seed % count].tolist()
    assert graph.centre == np.argmin(hops.max(axis=0) + hops.max(axis=1))
    report_to, hear_from = graph.trees()
    assert directed or (report_to == hear_from).all()
    assert report_to[graph.centre] == hear_from[graph.centre] == -1
    for site in set(drawn) - {graph.centre}:
        assert hops[site, report_to[site]] == hops[hear_from[site], site] == 1
        assert hops[report_to[site], graph.centre] == hops[site, graph.centre] - 1
        assert hops[graph.centre, hear_from[site]] == hops[graph.centre, site] - 1


@pytest.mark.parametrize(
    ("spec", "count", "diameter", "centre"),
    [("ring:4", 10_000, 2_500, 0), ("star", 10_000, 2, 0), ("path", 1_500, 1_499, 749)],
)
def test_large_graphs(spec, count, diameter, centre):
    graph = generated(spec, count)
    assert (graph.diameter, graph.centre) == (diameter, centre)


def test_losing_sites_and_links_renumbers_the_rest():
    left = generated("ring:2", 6).without([1], [(4, 3)])
    assert left.sites == ("site-0", "site-2", "site-3", "site-4", "site-5")
    assert pairs(left.edges) == [(0, 4), (1, 2), (3, 4)]
    with pytest.raises(InputError, match=r"the rest is not connected.*\[site-2, site-3\]"):
        left.require_connected("the rest")


def test_a_cut_removes_both_directions():
    graph = Graph.from_pairs("abc", [(0, 1), (1, 0), (1, 2), (2, 0)], directed=True)
    assert pairs(graph.without((), [(0, 1)]).edges) == [(1, 2), (2, 0)]
    assert pairs(graph.without(set(), ()).edges) == pairs(graph.edges)


def test_a_usual_graph_loads_no_graph_library():
    program = """
import sys
from meshbandit_coordinator._graphs import build_graph, build_mixing
for spec in ("ring:4", "grid"):
    graph, _ = build_graph(spec, None, default_count=20, seed=0)
    graph.trees(), graph.diameter, build_mixing(graph).row(3)
print(*sys.modules.keys() & {"scipy", "networkx"}, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b""
