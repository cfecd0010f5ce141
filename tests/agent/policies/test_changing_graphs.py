"""Links that are there in some rounds and absent in others."""

from types import MappingProxyType

import numpy as np
import pytest
from support import DATA, ROOT

from meshbandit import InputError
from meshbandit.policies import Outbox, Policy
from meshbandit_lab import simulate

GOSSIP = f"{ROOT}/examples/policy/elimination.py:GossipElimination"


def only(**settings):
    (result,) = simulate(**{"trials": 3, "workers": 1} | settings).values()
    return result


def listen(*, is_addressed=False, **settings):
    """Sites send a vector that marks themselves. Gives the result, and what each round brought."""
    rounds = []

    class Listener(Policy):
        fields = MappingProxyType({"mark": (0, 1)})
        batches_trials = True

        def plan(self):
            return np.zeros((*self.context.shape, 1), int)

        def message(self, rewards):
            context = self.context
            mark = np.eye(context.agents)[np.broadcast_to(context.site, context.shape)]
            return Outbox({"mark": mark}) if is_addressed else {"mark": mark}

        def merge(self, inbox):
            is_sender = self.context.senders[..., None] == np.arange(self.context.agents)
            heard = (is_sender & inbox.heard[..., None]).any(axis=-2)
            own = np.eye(self.context.agents)[:, None]
            if is_addressed:
                assert (inbox["mark"].sum(axis=-2) == heard).all()
                weights = (inbox.weights[..., None] * is_sender).sum(axis=-2)
                weights += own * (1 - inbox.weights.sum(axis=-1, keepdims=True))
            else:
                assert (inbox.total("mark") == heard + own).all()
                assert (inbox.maximum("mark") == heard + own).all()
                assert (inbox.minimum("mark") == own * ~heard.any(axis=-1, keepdims=True)).all()
                weights = inbox.mix("mark")
            rounds.append((heard, weights))

        def estimates(self):
            return np.zeros((*self.context.shape, self.context.arms))

    result = only(policy=Listener, agents=5, horizon=200, **settings)
    heard, weights = np.transpose(rounds, (1, 0, 3, 2, 4))  # By round, trial, receiver and sender.
    return result, heard > 0, weights


@pytest.mark.parametrize("is_addressed", [False, True])
@pytest.mark.parametrize("topology", ["star", "ring:2"])
def test_a_site_keeps_the_weight_of_a_neighbour_that_it_has_not_heard(topology, is_addressed):
    whole, linked, usual = listen(topology=topology, is_addressed=is_addressed)
    result, heard, weights = listen(topology=topology, link_up=0.3, is_addressed=is_addressed)
    assert (heard == heard.swapaxes(-1, -2)).all() and not (heard & ~linked).any()
    assert heard[linked].mean() == pytest.approx(0.3, abs=0.03)
    kept = usual * heard
    np.testing.assert_allclose(weights, kept + np.eye(5) * (1 - kept.sum(-1, keepdims=True)))
    assert (result.messages == heard.sum(axis=(0, 2, 3))).all()
    assert (result.sends == heard.any(axis=2).sum(axis=(0, 2))).all()
    assert (result.bytes / result.messages == whole.bytes / whole.messages).all()
    assert (result.pulls[..., 0] == 200).all()


def test_the_two_ways_of_a_directed_graph_are_links_of_their_own(tmp_path):
    path = tmp_path / "graph.txt"
    path.write_text("# directed\na b\nb a\nb c\nc d\nd e\ne a\n")
    _, heard, _ = listen(topology=path, link_up=0.5)
    assert (heard[..., 0, 1] & heard[..., 1, 0]).mean() == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize("policy", ["drrb", "drrb[radius=tight]", "gossip-ucb", "dpe2", GOSSIP])
def test_a_trial_is_the_same_alone_and_in_a_batch(policy):
    settings = {"policy": policy, "link_up": 0.2, "horizon": 700, "arms": 3, "gap": 0.3}
    alone, batch = (only(**settings, heterogeneity=0, trials=trials) for trials in (1, 3))
    assert (alone.regret[0] == batch.regret[0]).all()
    assert (alone.messages[0], alone.bytes[0]) == (batch.messages[0], batch.bytes[0])
    assert (batch.pulls.sum(axis=-1) == 700).all()


@pytest.mark.parametrize("policy", ["gossip-ucb", "dis-ucb"])
def test_a_baseline_still_estimates_the_global_means(policy):
    result = only(policy=policy, link_up=0.4, means=[[0.9, 0.7], [0.5, 0.7]], horizon=1_500)
    for trial in result._trials:
        assert trial.view.means == pytest.approx([0.7, 0.7], abs=0.05)


def test_drrbs_sites_drop_arms_apart_and_it_claims_no_bound():
    settings = {"means": DATA / "ten-arms.csv", "horizon": 10**5, "policy": "drrb[radius=tight]"}
    result = only(**settings, link_up=0.05, topology="complete")
    assert np.ptp(result.site_decided_at, axis=1).min() > 0
    assert (result.decided_at == result.site_decided_at.max(axis=1)).all()
    assert (result.site_arm == 5).all() and (result.pulls.sum(axis=-1) == 10**5).all()
    summary = result.summary()
    assert (summary["error_bound"], summary["graph"]["lambda2"]) == (None, None)
    assert result._trials[0].view.low is None


@pytest.mark.parametrize("policy", ["drrb", "drrb[radius=tight]"])
def test_drrb_gains_nothing_from_missing_links(policy):
    results = [only(policy=policy, horizon=4_000, arms=3, link_up=up) for up in (1, 0.3, 0)]
    whole, changing, none = (each.regret[..., -1].mean() for each in results)
    assert whole < changing < none
    assert (results[-1].site_arm == -1).all() and (results[-1].messages == 0).all()


def test_the_examples_regret_falls_as_links_come_up():
    settings = {"policy": GOSSIP, "horizon": 1_500, "arms": 3, "gap": 0.2}
    rare, often = (only(**settings, link_up=chance) for chance in (0.1, 0.9))
    assert often.regret[..., -1].mean() < 0.7 * rare.regret[..., -1].mean()
    assert not np.isnan(often.decided_at).any() and not often.wrong.any()


@pytest.mark.parametrize("policy", ["tally", "split"])
def test_a_policy_that_needs_its_whole_tree_is_refused(policy):
    with pytest.raises(InputError, match=f"{policy} needs every link of its tree"):
        only(policy=policy, link_up=0.9)
