"""What --private refuses before a run, and what `check` says of one that it accepts."""

import networkx as nx
import pytest
from support import cli, problem_of

from meshbandit._base import InputError
from meshbandit._storage import Stored
from meshbandit_coordinator._graphs import Graph
from meshbandit_coordinator._membership import open_records
from meshbandit_lab._simulation import describe


def test_cut_vertices_are_those_of_networkx():
    found = set()
    for seed in range(300):
        sites = 2 + seed % 11
        links = nx.random_labeled_tree(sites, seed=seed)
        links.update(nx.gnm_random_graph(sites, seed % 13, seed=seed))
        graph = Graph.from_pairs([*map(str, range(sites))], [*links.edges], directed=seed % 2 == 0)
        assert graph.cut_vertices() == sorted(nx.articulation_points(links)), seed
        found.add(min(len(graph.cut_vertices()), 2))
    assert found == {0, 1, 2}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"agents": 2}, "at least 3 sites.* has 2 sites. Three sites with --topology complete"),
        ({"agents": 1}, "at least 3 sites.* has 1 site"),
        (
            {"agents": 4, "topology": "star"},
            "falls apart without site-0: site-0 could unmask the numbers of site-1.*ring:4",
        ),
        ({"agents": 4, "topology": "path"}, r"without site-1 \(or site-2\).*site-0 and site-2"),
        ({"policy": "drrb"}, "--policy drrb cannot be --private.*tally.*ring:4"),
        ({"policy": "gossip-ucb"}, "cannot be --private.*split"),
    ],
)
def test_a_refusal_names_the_cause_and_what_would_do(settings, words):
    with pytest.raises(InputError, match=words):
        problem_of(private=True, **settings)
    problem_of(**settings)


def test_two_rings_that_share_a_site_are_refused_and_the_advised_link_mends_them(tmp_path):
    path = tmp_path / "bow-tie.csv"
    path.write_text("source,target\na,b\nb,hub\nhub,a\nc,d\nd,hub\nhub,c\n")
    with pytest.raises(
        InputError, match=r"hub could unmask the numbers of a.*b\..*between a and c"
    ):
        problem_of(private=True, topology=str(path))
    path.write_text(path.read_text() + "a,c\n")
    facts = describe(problem_of(private=True, topology=str(path), arm_names=["x", "y"]))
    assert facts["private"] == {"colluders": 2, "most_exposed_site": "b"}


@pytest.mark.parametrize(
    ("topology", "colluders"), [("ring:2", 2), ("directed-ring", 2), ("ring:4", 4), ("complete", 7)]
)
def test_check_counts_the_colluders(topology, colluders):
    problem = problem_of(private=True, topology=topology, arm_names=["x", "y"])
    assert describe(problem)["private"]["colluders"] == colluders


def test_check_says_so_and_predicts_only_for_policies_that_can_be_private():
    done = cli("check", "--private", "--arms", 2, "--gap", 0.5)
    assert "4 members would have to collude to single out a site" in done.stdout, done.stderr
    assert "tally" in done.stdout
    assert "drrb" not in done.stdout


def test_the_default_policy_can_be_private():
    assert list(problem_of(private=True).policies) == ["tally"]
    live = {"live": True, "arm_names": ["x", "y"], "weights": "traffic"}
    assert list(problem_of(private=True, **live).policies) == ["split"]


@pytest.mark.parametrize("began", [True, False])
def test_a_run_cannot_resume_with_privacy_switched_on_or_off(began):
    disk = Stored()
    disk.apply(open_records(disk, problem_of(policy="tally", private=began), "run", 0).changes())
    with pytest.raises(InputError, match=r"began with --(no-)?private"):
        open_records(disk, problem_of(policy="tally", private=not began), "run", 0)
