"""Plans that pull an arm many times, as a list and as counts."""

from types import MappingProxyType

import numpy as np
import pytest
from support import DATA, run_mesh

from meshbandit import RunError
from meshbandit._policies.lockstep import LockstepLearner
from meshbandit._serving import Replay
from meshbandit._site.plugins import find_policy
from meshbandit.policies import Policy, Pulls
from meshbandit_lab import simulate

LISTED, COUNTED = (f"{__file__}:{name}" for name in ("Listed", "Counted"))


class Listed(Policy):
    """Each phase is longer, and favours an arm that differs by site."""

    fields = MappingProxyType({"sums": (0, 1e9)})
    batches_trials = True

    def __init__(self, context):
        super().__init__(context)
        self.phase, self.sums = 0, np.zeros((*context.shape, context.arms))

    def arms(self):
        context = self.context
        pattern = np.tile([0, 1, 0, 0, 2], self.phase + 1)
        return (pattern + np.broadcast_to(context.site, context.shape)[..., None]) % context.arms

    def plan(self):
        return np.insert(self.arms(), 2, -1, axis=-1)

    def message(self, rewards):
        assert (rewards[..., 2] == 0).all()
        pulled = self.arms()[..., None] == np.arange(self.context.arms)
        return self.add((np.delete(rewards, 2, axis=-1)[..., None] * pulled).sum(axis=-2))

    def add(self, sums):
        self.phase, self.sums = self.phase + 1, self.sums + sums
        return {"sums": self.sums}

    def merge(self, inbox):
        self.sums = inbox.mix("sums")

    def estimates(self):
        return self.sums / 100


class Counted(Listed):
    batches_trials = True

    def plan(self):
        return Pulls((self.arms()[..., None] == np.arange(self.context.arms)).sum(axis=-2))

    def message(self, rewards):
        return self.add(rewards)


@pytest.mark.parametrize("policy", [LISTED, COUNTED], ids=["listed", "counted"])
async def test_a_run_that_restarts_at_every_step_equals_one_simulated_trial(
    tmp_path, monkeypatch, policy
):
    advance, each, calls = LockstepLearner.advance, Replay.each, {}

    def restart_then_advance(learner):
        fresh = find_policy(learner.host.config.policy).learner(learner.host, learner.source)
        fresh.finished, fresh.steps = learner.finished, learner.steps
        fresh.restore(learner.snapshot())
        learner.__dict__ = vars(fresh)
        return advance(learner)

    def haltingly(source, arms):  # As measurements come, so that a plan is left half filled.
        calls[source] = calls.get(source, 0) + 1
        return None if calls[source] == 3 else each(source, arms)

    monkeypatch.setattr(LockstepLearner, "advance", restart_then_advance)
    monkeypatch.setattr(Replay, "each", haltingly)
    settings = {"policy": [policy], "agents": 3, "arms": 3, "topology": "path", "horizon": 63}
    run = await run_mesh(tmp_path, lambda site: {"policy": policy}, **settings)
    trial = simulate(trials=1, **settings)[policy].summary()
    for name in ("pulls", "estimates", "regret"):
        assert run[name] == trial[name], name
    assert trial["communication"].items() <= run["communication"].items()
    assert trial["communication"]["rounds"] == 4


def test_each_pull_of_an_arm_gets_the_next_reward_whatever_the_plans_form(tmp_path):
    log = tmp_path / "log.csv"
    rows = (f"s,{arm},{row / 100}\n" for arm in "abc" for row in range(50))
    log.write_text("site,arm,reward\n" + "".join(rows))
    for policy in (LISTED, COUNTED):
        result = simulate(policy=policy, rewards=log, replay="in-order", horizon=30, trials=1)
        first = [sum(range(count)) / 100**2 for count in (18, 6, 6)]
        assert result[policy]._trials[0].view.means == pytest.approx(first)


def test_regret_inside_a_phase_follows_the_order_of_its_pulls():
    means = [[0.9, 0.5, 0.1]]
    listed, counted = simulate(policy=[LISTED, COUNTED], means=means, horizon=5, trials=2).values()
    assert listed.regret[0, 0] == pytest.approx([0, 0.4, 0.4, 0.4, 1.2])
    assert counted.regret[0, 0] == pytest.approx([0, 0, 0, 0.4, 1.2])


def test_a_phase_given_as_counts_costs_one_round_however_long_it_is():
    class Doubling(Counted):
        batches_trials = True

        def plan(self):
            return Pulls(np.full(self.sums.shape, 2**self.phase))

        fields = MappingProxyType({"sums": (0, 1e15)})

    settings = {"policy": Doubling, "means": DATA / "ten-arms.csv", "workers": 1}
    (alone,), (batch,) = (simulate(**settings, horizon=10**10, trials=n).values() for n in (1, 2))
    assert alone.summary()["communication"]["rounds"] == 29
    assert (batch.pulls.sum(axis=-1) == 10**10).all()
    assert alone._trials[0].view == batch._trials[0].view != batch._trials[1].view


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        (lambda ones: -ones, "counts from 0"),
        (lambda ones: 1.0 * ones, "an integer array"),
        (lambda ones: ones[..., 1:], r"context.shape \+ \(arms,\)"),
        (lambda ones: ones.cumsum(axis=0), "equally many pulls"),
    ],
)
def test_faulty_counts_are_an_error_that_says_what_is_wrong(counts, cause):
    class Faulty(Counted):
        def plan(self):
            return Pulls(counts(np.ones(self.sums.shape, int)))

    with pytest.raises(RunError, match=cause):
        simulate(policy=Faulty, trials=1, horizon=50, workers=1)
