"""Edge weights in every format, and the mixing matrices that are made of them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from support import ROOT, run_mesh

from meshbandit import InputError
from meshbandit._site.plugins import load
from meshbandit_coordinator._graphs import build_graph, build_mixing
from meshbandit_lab import simulate
from meshbandit_lab._study import SweepPlan
from meshbandit_lab._study.finished import FinishedTrials

EDGES = [("a", "b", 0.5), ("b", "c", 0.25), ("c", "d", 0.125), ("d", "a", 0.25), ("a", "c", 0)]
GRAPH = nx.Graph([(a, b, {"weight": weight}) for a, b, weight in EDGES])
A = nx.to_numpy_array(GRAPH, "abcd")
LAPLACIAN = np.diag(A.sum(axis=1)) - A
W = np.eye(4) - LAPLACIAN
GREEDY = f"{ROOT}/examples/policy/greedy.py:Greedy"


def lines(form, head="", tail=""):
    return head + "".join(form.format(*edge) + "\n" for edge in EDGES) + tail


def matrix(cells):
    rows = (f"{name},{','.join(map(str, row))}\n" for name, row in zip("abcd", cells, strict=True))
    return ",a,b,c,d\n" + "".join(rows)


def read(tmp_path, text, name="graph.txt", **options):
    (tmp_path / name).write_text(text)
    return build_graph(str(tmp_path / name), None, default_count=1, seed=0, **options)


FILES = {
    "third column": (lines("{} {} {}"), "g.txt", {}),
    "dictionary": (lines("{} {} {{'kind': 'x', 'weight': {}}}"), "g.txt", {}),
    "numpy's numbers": (lines("{} {} {{'weight': np.float64({})}}"), "g.txt", {}),
    "header": (lines("{},{},0,{}", "source,target,cost,Weight\n"), "g.csv", {}),
    "decimal commas": (lines("{};{};{}", "from;to;weight\n").replace(".", ","), "g.csv", {}),
    "named": (lines("{},{},{}", "p,q,r\n"), "g.csv", {"columns": ["p", "q", "r"]}),
    "numbered": (lines("7,{},{},{}"), "g.csv", {"columns": ["2", "3", "4"]}),
    "matrix": (matrix(A), "g.csv", {"format": "matrix"}),
    "triangle": (matrix(np.triu(A)), "g.csv", {"format": "matrix"}),
    "with a diagonal": (matrix(W), "g.csv", {"format": "matrix"}),
    "gml": ("\n".join(nx.generate_gml(GRAPH)), "g.gml", {}),
    "graphml": ("\n".join(nx.generate_graphml(GRAPH)), "g.graphml", {}),
    "json": (
        lines('{{"source":"{}","target":"{}","weight":{}}},', "[")[:-2] + "]",
        "g.json",
        {},
    ),
    "dot": (lines("{} -- {} [weight={}]", "graph {", "}"), "g.dot", {}),
    "dot's default": (lines("edge [weight={2}]; {0} -- {1}", "graph {", "}"), "g.dot", {}),
}


@pytest.mark.parametrize("kind", FILES)
def test_weights_are_read_and_an_edge_of_weight_0_is_no_link(tmp_path, kind):
    text, name, options = FILES[kind]
    graph, _ = read(tmp_path, text, name, **options)
    assert graph.edges.tolist() == [[0, 1], [0, 3], [1, 2], [2, 3]]
    assert (build_mixing(graph, "given").dense() == W).all()


def test_a_column_of_something_else_is_no_weight(tmp_path):
    headed, _ = read(tmp_path, lines("{},{},{}", "source,target,latency\n"))
    numbered, _ = read(tmp_path, lines("{} {} {}"), columns=["1", "2"])
    assert len(headed.edges) == len(numbered.edges) == 5
    (warning,) = read(tmp_path, lines("{} {} {}"))[1].warnings
    assert "left out 1 edge of weight 0; --graph-columns 1,2" in warning


def test_a_site_whose_only_edge_weighs_0_is_cut_off(tmp_path):
    with pytest.raises(InputError, match=r"not connected.*\[c\]"):
        read(tmp_path, "a b 1\nb c 0\n")


def test_perron_weights_are_those_of_appendix_b_though_the_links_form_a_ring(tmp_path):
    graph, _ = read(tmp_path, lines("{} {} {}"))
    for beta, used in ((1.25, 1.25), (None, 1 / (0.75 + 0.5))):
        mixing, expected = build_mixing(graph, "perron", beta), np.eye(4) - used * LAPLACIAN
        np.testing.assert_allclose(mixing.dense(), expected)
        assert mixing.lambda2 == pytest.approx(np.linalg.norm(expected - 1 / 4, 2))
        powers = (np.linalg.matrix_power(expected, k) - 1 / 4 for k in range(200))
        error = sum(np.abs(each).sum(axis=1) for each in powers).max() / 2
        assert mixing.consensus_error == pytest.approx(error, abs=1e-5)
    assert (build_mixing(graph).on_arcs == 1 / 3).all()


def test_the_two_ways_of_a_link_may_weigh_differently(tmp_path):
    forward = np.roll(np.eye(4), 1, axis=1)
    cells = 0.5 * forward + 0.1 * forward.T
    mixing = build_mixing(read(tmp_path, matrix(cells), format="matrix")[0], "given")
    np.testing.assert_allclose(mixing.dense(), cells.T + 0.4 * np.eye(4))
    assert mixing.lambda2 == pytest.approx(np.linalg.norm(mixing.dense() - 1 / 4, 2))


def test_a_site_keeps_the_weight_of_a_neighbour_that_has_left(tmp_path):
    graph, _ = read(tmp_path, matrix(W), format="matrix")
    rest = build_mixing(graph.without([0], []), "given").dense()
    assert rest.tolist() == [[0.75, 0.25, 0], [0.25, 0.625, 0.125], [0, 0.125, 0.875]]


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("a b 0.7\nb c 0.7\n", "given", "weights of 'b' add up to 1.4"),
        ("a b 0.3\nb c 0.3\na a 0.2\n", "given", "weights of 'a' add up to 0.5"),
        ("a b 0.3\nb c\n", "given", "has no weight"),
        ("from,to,weight\na,b,0.3\nb,c,n/a\n", "perron", "has no weight"),
        ("a b 0.3\nb c -0.1\n", "perron", "negative weight"),
        ("a b 0.3\nb c 0.1\na b 0.2\n", "given", "several weights"),
        ("# directed\na b 0.3\nb c 0.3\nc a 0.2\n", "given", "into 'a' weigh 0.2 and those out"),
        ("# directed\na b\nb c\nc a\na c\n", "perron", "needs a balanced graph"),
        ("a b 1\n", "given", "do not mix"),
    ],
)
def test_weights_that_would_give_the_wrong_mean_are_refused(tmp_path, text, kind, cause):
    graph, _ = read(tmp_path, text)
    with pytest.raises(InputError, match=cause):
        build_mixing(graph, kind)


@pytest.mark.parametrize("policy", ["drrb", GREEDY], ids=["drrb", "plug-in"])
async def test_a_policy_mixes_by_the_given_weights_also_over_sockets(tmp_path, policy):
    (tmp_path / "graph.txt").write_text(lines("{} {} {}"))
    settings = {"policy": [policy], "arms": 3, "horizon": 30}
    allowed = {"policy": policy} if policy == GREEDY else {}
    run = await run_mesh(
        tmp_path,
        lambda site: allowed,
        topology=str(tmp_path / "graph.txt"),
        mixing="given",
        **settings,
    )
    given, usual = (
        simulate(topology=GRAPH, mixing=kind, trials=1, **settings)[policy].summary()
        for kind in ("given", "metropolis")
    )
    assert (run["estimates"], run["graph"]) == (given["estimates"], given["graph"])
    assert given["graph"]["lambda2"] == pytest.approx(np.linalg.norm(W - 1 / 4, 2), abs=1e-6)
    assert usual["graph"] == {"diameter": 2, "lambda2": 0.333333, "edges": 4}


def test_a_policys_own_setting_called_mixing_stays_its_own():
    @dataclass
    class Settings:
        mixing: float
        epsilon: float = 0.1

    class Own(load(GREEDY, "--policy")):
        settings_type = Settings

        def estimates(self):
            return np.full(self.counts.shape, self.context.settings.mixing)

    (result,) = simulate(policy=(Own, {"mixing": 0.25}), trials=1, horizon=12).values()
    assert result.summary()["estimates"]["arm-0"]["mean"] == 0.25


def test_a_sweep_of_the_last_release_on_a_weighted_networkx_graph_resumes(tmp_path, caplog):
    """That release did not read weights, so they are not in its fingerprint."""
    shutil.copytree(Path(__file__).with_name("weighted-sweep-0.2"), tmp_path / "finished")
    graph = nx.Graph([("a", "b", {"weight": 2}), ("b", "c", {"weight": 0.5})])
    plan = SweepPlan(None, {"arms": [2]}, {"topology": graph, "horizon": 10, "trials": 1}, 1, None)
    FinishedTrials(tmp_path, [case.fingerprints for case in plan._cases])
    assert "1 trial that an earlier release ran" in caplog.text
