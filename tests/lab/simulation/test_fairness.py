"""A simulation must give what a run would, and show each site's mistakes."""

import csv
from types import MappingProxyType

import numpy as np
import pytest
from support import DATA, ROOT, run_mesh

from meshbandit.policies import Policy
from meshbandit_coordinator._results import write_csv
from meshbandit_lab import simulate
from meshbandit_lab._simulation import sheets

HASTY, TIDY = (f"{__file__}:{name}" for name in ("Hasty", "Tidy"))
GREEDY = f"{ROOT}/examples/policy/greedy.py:Greedy"


class Hasty(Policy):
    """Each site certifies its own best arm after one pull of each, unless they tie."""

    fields = MappingProxyType({"rewards": (0, 1)})
    batches_trials = True

    def __init__(self, context):
        super().__init__(context)
        self.means = np.zeros((*context.shape, context.arms))

    def plan(self):
        return np.broadcast_to(np.arange(self.context.arms), self.means.shape)

    def message(self, rewards):
        self.means = rewards
        return {"rewards": rewards}

    def merge(self, inbox):
        pass

    def estimates(self):
        return self.means

    def eliminated(self):
        is_worse = self.means < self.means.max(axis=-1, keepdims=True)
        return is_worse * (2 + self.context.site[..., None])


class Tidy(Hasty):
    """Clears its buffer before it reads what came."""

    batches_trials = True

    def message(self, rewards):
        self.buffer = rewards.copy()
        return {"rewards": self.buffer}

    def merge(self, inbox):
        self.buffer[...] = 0
        self.means = self.means + inbox.total("rewards") / 100
        assert (inbox.heard == (self.context.senders >= 0)).all()

    def eliminated(self):
        return np.zeros(self.means.shape, int)


@pytest.mark.parametrize("odd_one", range(3))
def test_a_trial_is_wrong_if_any_site_is_whichever_row_it_has(odd_one, tmp_path):
    means = np.roll([[0, 1], [1, 0], [1, 0]], odd_one, axis=0)
    results = simulate(policy=HASTY, means=means, horizon=10, trials=10)
    result = results[HASTY]
    assert result.summary()["wrong_trials"] == 10
    assert result.site_arm.tolist() == [means.argmax(axis=1).tolist()] * 10
    assert "certified different arms in 10 of 10 trials" in result.warnings()[0]
    assert result.site_decided_at.tolist() == [[2, 3, 4]] * 10
    assert {(row["decided_at"], row["wrong_sites"]) for row in results.trials()} == {(4, 1)}
    write_csv(tmp_path, next(each for each in sheets([result]) if each.name == "decisions.csv"))
    rows = list(csv.DictReader((tmp_path / "decisions.csv").read_text().splitlines()))
    wrong = {(row["site"], row["arm"]) for row in rows if row["wrong"] == "True"}
    assert (len(rows), wrong) == (30, {(f"site-{odd_one}", "arm-1")})


@pytest.mark.parametrize("links", [{}, {"link_delay": 2}])
def test_one_site_can_be_wrong_while_another_has_not_decided(links):
    means = [[1, 0, 0], [1, 0, 1], [0, 1, 0]]
    result = simulate(policy=HASTY, means=means, horizon=20, trials=2, **links)[HASTY]
    assert result.site_arm.tolist() == [[0, -1, 1]] * 2
    assert (result.summary()["decided_trials"], result.summary()["wrong_trials"]) == (0, 2)


@pytest.mark.parametrize(("first", "decided_at"), [("0,1", None), ("1,0", 4)])
async def test_a_run_is_decided_when_all_its_sites_have_certified_one_arm(
    tmp_path, first, decided_at
):
    (tmp_path / "means.csv").write_text(f"site,old,new\na,{first}\nb,1,0\nc,1,0\n")
    settings = {"policy": [HASTY], "means": str(tmp_path / "means.csv"), "horizon": 10}
    run = await run_mesh(tmp_path, lambda site: {"policy": HASTY}, **settings)
    assert (run["decided"], run["decided_at"]) == (bool(decided_at), decided_at)
    assert simulate(trials=1, **settings)[HASTY].summary()["decided"] == bool(decided_at)


async def test_a_message_is_what_its_arrays_held_when_it_was_sent(tmp_path):
    settings = {"policy": [TIDY], "agents": 3, "arms": 3, "topology": "path", "horizon": 32}
    run = await run_mesh(tmp_path, lambda site: {"policy": TIDY}, **settings)
    trial = simulate(trials=1, **settings)[TIDY].summary()
    assert run["estimates"] == trial["estimates"]
    assert min(each["mean"] for each in trial["estimates"].values()) > 0


@pytest.mark.parametrize("policy", ["gossip-ucb", "dis-ucb", "drrb", GREEDY])
def test_bad_links_do_not_lower_regret(policy):
    def regret(**links):
        result = simulate(policy=policy, horizon=2_000, trials=4, workers=1, **links)[policy]
        return result.regret[..., -1].mean()

    assert regret() < min(regret(link_loss=0.8), regret(link_delay=10))


@pytest.mark.parametrize(
    ("policy", "table"),
    [
        ("tally", {}),
        ("tally[goal=decide]", {}),
        # Its messages shrink as arms leave, and a run drops them at other times. None goes here.
        ("split", {"agents": 3, "gap": 0.001}),
        ("split", {"rewards": str(DATA / "three-sites.csv"), "replay": "once"}),
    ],
)
async def test_the_bytes_of_a_tree_are_near_those_of_a_run(tmp_path, policy, table):
    settings = {"policy": [policy], "horizon": 2_000, **(table or {"agents": 3})}
    run = (await run_mesh(tmp_path, **settings))["communication"]
    trial = simulate(trials=1, **settings)[policy].summary()["communication"]
    each = trial["bytes"] / trial["messages"]
    assert each == pytest.approx(run["bytes"] / run["messages"], rel=0.1)


def test_remark_1s_radius_errs_less_often_than_its_bound():
    spec = "drrb[anytime=true]"
    result = simulate(policy=spec, means=[[0.9, 0.1], [0.11, 0.9]], horizon=2_000, trials=300)[spec]
    assert result.wrong.mean() <= result.summary()["error_bound"] < 0.1


async def test_remark_1s_radius_needs_no_horizon_and_is_the_same_over_sockets(tmp_path):
    spec, small = "drrb[anytime=true]", {"agents": 3, "arms": 3, "gap": 0.3, "heterogeneity": 0}
    short, long = (
        simulate(policy=[spec, "drrb"], trials=4, horizon=horizon, **small)
        for horizon in (10**4, 10**9)
    )
    assert (short[spec].decided_at == long[spec].decided_at).all()
    assert (short[spec].decided_at < short["drrb"].decided_at).all()
    assert (short["drrb"].decided_at < long["drrb"].decided_at).all()
    run = await run_mesh(tmp_path, policy=[spec], horizon=10**4, **small)
    assert run["decided_at"] == short[spec].decided_at[0]
    assert run["communication"]["bytes"] == short[spec].bytes[0]
    assert run["error_bound"] == short[spec].summary()["error_bound"] < 0.1
