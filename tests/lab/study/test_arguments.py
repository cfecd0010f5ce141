"""Graphs, data frames and classes as arguments, and results as tables."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from meshbandit import InputError
from meshbandit_lab import simulate

QUICK = {"trials": 3, "horizon": 400}
MEANS = np.array([[0.2, 0.9], [0.6, 0.1], [0.3, 0.8]])
FRAME = pd.DataFrame(MEANS, index=["north", "=1+1", "east, far"], columns=["old", "new"])


def only(**settings):
    (result,) = simulate(**QUICK | settings).values()
    return result


@pytest.mark.parametrize(
    ("frame", "sites", "arms"),
    [
        (FRAME, tuple(FRAME.index), ("old", "new")),
        (FRAME.reset_index(), tuple(FRAME.index), ("old", "new")),
        (FRAME.set_axis([7, 3, 5]), ("7", "3", "5"), ("old", "new")),
        (FRAME.set_axis([7, 3, 5]).reset_index(names="site"), ("7", "3", "5"), ("old", "new")),
        (pd.DataFrame(MEANS), ("site-0", "site-1", "site-2"), ("0", "1")),
    ],
)
def test_a_frame_of_means_keeps_its_labels(frame, sites, arms):
    result = only(means=frame)
    assert (result.sites, result.arms) == (sites, arms)
    assert np.array_equal(result.regret, only(means=MEANS).regret)


def test_a_frame_of_logged_rewards_gives_what_its_file_gives(tmp_path):
    log = pd.DataFrame(
        {"shop": list("aabbab"), "arm": list("xyxyxy"), "sale": [0, 1, 1, 1, 0.5, 0]}
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    expected = only(rewards=tmp_path / "log.csv", columns="shop,arm,sale").summary()
    for frame in (log, log.set_index(["shop", "arm"])):
        assert only(rewards=frame, columns="shop,arm,sale").summary() == expected


def test_weights_by_site_give_what_their_file_gives(tmp_path):
    weights = pd.Series([5, 1, 2], FRAME.index[::-1]).rename_axis("site").rename("weight")
    weights.to_csv(tmp_path / "weights.csv")
    expected = only(means=FRAME, weights=tmp_path / "weights.csv").pulls
    assert expected.sum(axis=-1)[0].tolist() == pytest.approx([160, 80, 400], abs=10)
    for given in (weights, weights.to_dict(), weights.to_frame()):
        assert np.array_equal(only(means=FRAME, weights=given).pulls, expected)


def test_a_frame_of_counts_and_one_with_gaps():
    rows = [("a", "x", 1, 10), ("a", "y", 9, 10), ("b", "x", 2, 10), ("b", "y", 7, 10)]
    counts = pd.DataFrame(rows, columns=["site", "arm", "successes", "trials"])
    assert only(counts=counts).best_arm.tolist() == [1, 1, 1]
    gaps = FRAME.assign(third=pd.array([0.5, None, 0.5], "Float64"), fourth=[np.nan, 0.5, 0.5])
    assert only(means=gaps, missing="skip").arms == ("old", "new")


def test_a_graph_is_matched_to_a_frame_by_name():
    graph = nx.Graph([("east, far", "north"), ("north", "=1+1")])
    assert (
        only(means=FRAME, topology=graph).summary() == only(means=FRAME, topology="star").summary()
    )


def test_row_i_of_an_array_is_node_i_in_whatever_order_the_nodes_were_added():
    result = only(means=MEANS, topology=nx.Graph([(2, 0), (0, 1)]))
    assert result.sites == ("0", "1", "2")
    assert result.summary() == only(means=MEANS, topology="star").summary()


def test_a_graph_alone_names_the_sites_and_keeps_its_direction():
    assert only(topology=nx.grid_2d_graph(2, 2)).sites[1] == "(0, 1)"
    assert only(topology=nx.cycle_graph(5, nx.DiGraph)).summary()["graph"]["diameter"] == 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"means": FRAME.mask(FRAME == 0.9)}, r"^means\.csv, line 2, column 'new'"),
        ({"topology": nx.empty_graph(3)}, r"^topology\.json"),
        ({"topology": [(0, 1)]}, "or a networkx graph"),
        ({"rewards": [1, 2]}, "a file or a data frame"),
        ({"policy": 3}, "a spec or a class"),
        ({"policy": dict}, "not a subclass"),
    ],
)
def test_bad_objects(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(**settings)


def test_results_print_and_turn_into_tidy_tables():
    results = simulate(
        policy={"<b>": "drrb", "ours": "tally[goal=decide]"}, trials=5, horizon=3_000
    )
    table, trials = pd.DataFrame(results.table()), pd.DataFrame(results.trials())
    assert list(table.policy) == list(results) == ["<b>", "ours"]
    by_policy = trials.groupby("policy", sort=False)
    assert list(table.regret) == pytest.approx(list(by_policy.regret.mean()))
    assert list(table.regret_se) == pytest.approx(list(by_policy.regret.sem()))
    assert table.regret[1] == pytest.approx(results["ours"].regret[..., -1].mean())
    assert table.decided_trials[0] == 0 and np.isnan(table.requests_to_decision[0])
    assert table.requests_to_decision[1] == pytest.approx(
        8 * np.nanmean(results["ours"].decided_at)
    )
    last = pd.DataFrame(results.curves()).query("slot == 3000")
    assert list(last.regret_se) == pytest.approx(list(table.regret_se))
    assert repr(results).split()[:3] == ["policy", "trials", "regret"]
    assert "<td>&lt;b&gt;</td>" in results._repr_html_()
