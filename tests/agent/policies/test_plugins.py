"""A user's policy that addresses its neighbours one by one, stays silent and has settings."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pytest
from support import DATA, ROOT, run_mesh

from meshbandit import InputError, RunError
from meshbandit._policies.lockstep import LockstepLearner
from meshbandit._site.plugins import find_policy, load
from meshbandit.policies import Outbox, Policy
from meshbandit_lab import simulate

PUSH_SUM = f"{ROOT / 'examples/policy/gossip.py'}:PushSum"
POSTMAN = f"{__file__}:Postman"


class Postman(Policy):
    """Writes its own and the receiver's number on each message, and checks those that come."""

    fields = MappingProxyType({"address": (0, 99), "round": (1, 1e6)})
    batches_trials = True

    def __init__(self, context):
        super().__init__(context)
        self.round, self.total = 0, np.zeros((*context.shape, 1))

    def plan(self):
        return np.zeros((*self.context.shape, 1), int)

    def message(self, rewards):
        context = self.context
        self.round += 1
        stamp = np.full((*context.shape, 1), self.round)
        if self.round % 4 == 0:
            return {"address": rewards, "round": stamp}
        address = np.stack(np.broadcast_arrays(context.site[..., None], context.neighbours), -1)
        to = self.speaks(context.site[..., None], context.neighbours)
        return Outbox({"address": address, "round": stamp}, to)

    def speaks(self, sender, receiver):
        return (sender + 2 * receiver + self.round) % 3 > 0

    def merge(self, inbox):
        if self.round % 4 == 0:
            self.total = self.total + inbox.mix("address")
            return
        senders, site = self.context.senders, self.context.site[..., None]
        heard = (senders >= 0) & self.speaks(senders, site)
        assert (inbox.heard == heard).all()
        assert (inbox["address"][..., 0] == senders * heard).all()
        assert (inbox["address"][..., 1] == site * heard).all()
        assert (inbox["round"][..., 0] == self.round * heard).all()
        assert ((inbox.weights > 0) == (senders >= 0)).all()
        self.total = self.total + (inbox.weights * senders * heard).sum(axis=-1, keepdims=True)

    def estimates(self):
        return self.total * np.ones(self.context.arms)


@pytest.mark.parametrize(
    ("policy", "topology"),
    [
        (POSTMAN, "star"),
        (POSTMAN, "directed-ring"),
        (f"{PUSH_SUM}[talk=0.5]", "path"),
        (f"{PUSH_SUM}[talk=0.5]", "directed-ring"),
    ],
    ids=["addressed, star", "addressed, directed", "gossip, path", "gossip, directed"],
)
async def test_a_run_over_sockets_equals_one_simulated_trial(tmp_path, policy, topology):
    settings = {"agents": 4, "arms": 3, "topology": topology, "horizon": 40, "seed": 3}
    allowed = {"policy": policy.partition("[")[0]}
    run = await run_mesh(tmp_path, lambda site: allowed, policy=[policy], **settings)
    trial = simulate(policy=[policy], trials=1, **settings)[policy].summary()
    assert run["status"] == "complete"
    for name in ("pulls", "estimates", "best_arm", "regret"):
        assert run[name] == trial[name], name
    assert trial["communication"].items() <= run["communication"].items()
    assert 0 < run["communication"]["messages"] < 40 * 2 * run["graph"]["edges"]


def test_gossip_finds_the_arm_that_silent_sites_miss_and_counts_only_what_it_says():
    specs = [f"{PUSH_SUM}[talk={talk}]" for talk in (0, 0.2)]
    silent, talking = simulate(
        policy=specs, means=DATA / "ten-arms.csv", trials=8, horizon=600
    ).values()
    assert (silent.messages == 0).all() and (silent.sends == 0).all()
    assert talking.messages.mean() == pytest.approx(0.2 * 8 * 600, rel=0.05)
    assert talking.regret[..., -1].mean() < 0.8 * silent.regret[..., -1].mean()


def test_a_trial_and_its_messages_are_the_same_alone_and_in_a_batch():
    alone, batch = (
        simulate(policy=[PUSH_SUM], trials=trials, horizon=100, topology="star")[PUSH_SUM]
        for trials in (1, 3)
    )
    assert (alone.regret[0] == batch.regret[0]).all()
    assert alone.messages[0] == batch.messages[0] != batch.messages[1]


def test_silence_is_neither_lost_nor_late():
    settings = {"policy": [f"{PUSH_SUM}[talk=0]"], "trials": 1, "horizon": 100}
    (plain,) = simulate(**settings).values()
    (lossy,) = simulate(**settings, link_loss=0.5, link_delay=9).values()
    assert lossy.messages.tolist() == [0]
    np.testing.assert_allclose(lossy.pulls, plain.pulls)


def test_a_lone_agent_has_no_neighbour_to_tell():
    (result,) = simulate(policy=[f"{PUSH_SUM}[talk=1]"], agents=1, trials=2, horizon=50).values()
    assert result.messages.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("tlak=1", "no setting 'tlak'; did you mean"),
        ("talk=often", "talk cannot be 'often': Expected `float`"),
        ("talk=2", "talk must be from 0 to 1"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_runs(setting, cause):
    with pytest.raises(InputError, match=cause):
        simulate(policy=[f"{PUSH_SUM}[{setting}]"], trials=1, horizon=50)


def test_settings_have_their_declared_types_and_are_text_where_none_are_declared():
    seen = []

    @dataclass
    class Settings:
        laps: int
        is_loud: bool = False

    class Untyped(Postman):
        def __init__(self, context):
            super().__init__(context)
            seen.append((dict(context.options), context.settings))

    class Typed(Untyped):
        settings_type = Settings

    for kind in (Untyped, Typed):
        simulate(policy=[(kind, {"laps": 3, "is_loud": True})], trials=1, horizon=2, workers=1)
    options = {"laps": "3", "is_loud": "True"}
    assert (seen[0], seen[-1]) == ((options, None), (options, Settings(3, True)))


def test_a_class_with_its_settings_is_labelled_by_them():
    kind = load(PUSH_SUM, "--policy")
    results = simulate(policy=[(kind, {"talk": talk}) for talk in (0, 1)], trials=1, horizon=20)
    messages = {label: each.messages[0] for label, each in results.items()}
    assert messages == {"PushSum[talk=0]": 0, "PushSum[talk=1]": 8 * 20}
    with pytest.raises(InputError, match="cannot hold a comma"):
        simulate(policy=(kind, {"talk": "0,explore=2"}))


async def test_an_agent_that_restarts_between_sending_and_merging_loses_nothing(
    tmp_path, monkeypatch
):
    advance = LockstepLearner.advance

    def restart_then_advance(learner):
        fresh = find_policy(learner.host.config.policy).learner(learner.host, learner.source)
        fresh.finished, fresh.steps = learner.finished, learner.steps
        fresh.restore(learner.snapshot())
        learner.__dict__ = vars(fresh)
        return advance(learner)

    monkeypatch.setattr(LockstepLearner, "advance", restart_then_advance)
    settings = {"policy": [f"{PUSH_SUM}[talk=0.5]"], "agents": 3, "arms": 2, "horizon": 20}
    run = await run_mesh(tmp_path, lambda site: {"policy": PUSH_SUM}, **settings)
    (trial,) = simulate(trials=1, **settings).values()
    assert run["estimates"] == trial.summary()["estimates"]


@pytest.mark.parametrize(
    ("outbox", "cause"),
    [
        (lambda ones: Outbox({"address": ones}, to=0), "to must be"),
        (lambda ones: Outbox({"address": ones}, to=np.ones(4, bool)), "to must be"),
        (lambda ones: Outbox({"address": ones[0]}), "address must have shape"),
        (lambda ones: Outbox({"address": -ones}), "address must be finite, from 0 to 99"),
        (lambda ones: Outbox({"round": ones}), "must hold the first of its fields"),
    ],
)
def test_a_faulty_outbox_is_an_error_that_says_what_is_wrong(outbox, cause):
    class Faulty(Postman):
        def message(self, rewards):
            return outbox(np.ones_like(rewards))

    with pytest.raises(RunError, match=cause):
        simulate(policy=Faulty, trials=1, horizon=5, workers=1)
