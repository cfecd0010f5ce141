import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshbandit._base import InputError
from meshbandit_coordinator._graphs import Graph, build_graph, build_mixing
from meshbandit_coordinator._graphs import mixing as mixing_module


def generated(spec, count):
    return build_graph(spec, None, default_count=count, seed=0)[0]


@st.composite
def graphs(draw):
    count, directed = draw(st.integers(2, 14)), draw(st.booleans())
    drawn = nx.gnm_random_graph(count, draw(st.integers(0, 25)), draw(st.integers(0, 99)), directed)
    (nx.add_cycle if directed else nx.add_path)(drawn, range(count))
    return Graph.from_pairs([str(node) for node in drawn], list(drawn.edges), directed)


def summed_directly(mixing):
    weights = mixing.matrix.toarray()
    assert [mixing.row(site).tolist() for site in range(len(weights))] == weights.tolist()
    power, sums = np.eye(len(weights)), 0
    for _ in range(2_000):
        sums += np.abs(power - 1 / len(weights)).sum(axis=1)
        power = power @ weights
    return sums.max() / 2


def test_the_papers_ring():
    ring = generated("ring:4", 8)
    assert build_mixing(ring).lambda2 == pytest.approx(0.4828, abs=5e-5)
    assert build_mixing(ring).consensus_error == pytest.approx(1.53, abs=5e-3)
    assert build_mixing(ring, "perron", 1 / 6).lambda2 == pytest.approx(0.5690, abs=5e-5)
    assert build_mixing(ring, "perron", 0.16579).lambda2 == pytest.approx(0.5713, abs=5e-5)


def test_metropolis_follows_each_edge_and_perron_the_largest_degree():
    graph = Graph.from_pairs("abcde", [(0, 1), (0, 2), (0, 3), (3, 4)])
    metropolis, perron = (build_mixing(graph, kind).matrix for kind in ("metropolis", "perron"))
    assert metropolis.toarray()[3] == pytest.approx([1 / 4, 0, 0, 5 / 12, 1 / 3])
    assert perron.toarray()[3] == pytest.approx([1 / 4, 0, 0, 1 / 2, 1 / 4])


@given(graphs())
def test_weights_are_doubly_stochastic_on_the_arcs(graph):
    mixing = build_mixing(graph)
    weights, count = mixing.matrix.toarray(), len(graph.sites)
    assert np.abs(np.r_[weights.sum(axis=0), weights.sum(axis=1)] - 1).max() <= 1e-12
    allowed = np.eye(count, dtype=bool)
    allowed[graph.arcs[:, 1], graph.arcs[:, 0]] = True
    assert (np.sign(weights) == allowed).all()
    assert all(
        (np.diff(row) > 0).all() for row in np.split(mixing.matrix.indices, mixing.matrix.indptr)
    )
    assert 0 <= mixing.lambda2 - np.linalg.norm(weights - 1 / count, 2) < 1e-12
    assert mixing.consensus_error == pytest.approx(summed_directly(mixing), abs=1e-5)


@given(graphs())
def test_the_method_for_large_graphs_bounds_the_norm_closely(graph):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mixing_module, "_DENSE_SITES", 0)
        mixing = build_mixing(graph)
    exact = np.linalg.norm(mixing.matrix.toarray() - 1 / len(graph.sites), 2)
    assert 0 <= mixing.lambda2 - exact < 1e-6


@pytest.mark.parametrize("work", [0, 50_000, 500_000])
def test_the_consensus_error_is_still_a_bound_when_work_runs_out(monkeypatch, work):
    monkeypatch.setattr(mixing_module, "_CONSENSUS_WORK", work)
    mixing = build_mixing(generated("path", 9))
    tail_alone = math.sqrt(9) / (2 * (1 - mixing.lambda2))
    assert summed_directly(mixing) < mixing.consensus_error <= tail_alone


def test_the_worst_row_counts_wherever_it_is():
    drawn = nx.complete_graph(400)
    drawn.remove_edges_from((399, node) for node in range(250))
    edges = np.array(drawn.edges)
    last, first = (Graph.from_pairs(list(map(str, drawn)), ends) for ends in (edges, 399 - edges))
    assert build_mixing(last).consensus_error == pytest.approx(build_mixing(first).consensus_error)


@pytest.mark.parametrize(
    ("spec", "gap"),
    [
        ("ring:2", 2 / 3 * (1 - math.cos(2 * math.pi / 10_000))),
        ("path", 2 / 3 * (1 - math.cos(math.pi / 10_000))),
        ("directed-ring", 1 - math.cos(math.pi / 10_000)),
        ("star", 1 / 10_000),
    ],
)
def test_ten_thousand_sites_match_the_closed_form(spec, gap):
    assert gap * 0.9999 < 1 - build_mixing(generated(spec, 10_000)).lambda2 <= gap


def test_one_site_has_nothing_to_mix():
    mixing = build_mixing(generated(None, 1))
    assert mixing.matrix.toarray().tolist() == [[1]]
    assert (mixing.lambda2, mixing.consensus_error) == pytest.approx((0, 0))


def test_a_diagonal_of_zeros_is_stored():
    matrix = build_mixing(generated("ring:2", 3), "perron", 0.5).matrix
    assert matrix.data.tolist() == [0, 0.5, 0.5, 0.5, 0, 0.5, 0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("spec", "kind", "beta", "cause"),
    [
        ("ring:2", "perron", 0.5, "do not mix"),
        ("ring:2", "perron", 0.51, "negative"),
        ("ring:2", "perron", 0.0, "above 0"),
        ("ring:2", "perron", math.nan, "above 0"),
        ("ring:2", "metropolis", 0.1, "only with --mixing perron"),
        ("ring:2", "given", None, "file whose edges have weights"),
    ],
)
def test_bad_weights_are_refused(spec, kind, beta, cause):
    with pytest.raises(InputError, match=cause):
        build_mixing(generated(spec, 8), kind, beta)


def test_weights_that_are_only_nearly_balanced_are_refused(monkeypatch):
    monkeypatch.setattr(mixing_module, "_ITERATION_WORK", 200_000)
    graph = Graph.from_pairs("abcde", [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 2)], True)
    with pytest.raises(InputError, match="could not be balanced"):
        build_mixing(graph)
