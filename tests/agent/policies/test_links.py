"""Slow and lossy links in the simulators, and the live rule apart from late rewards."""

import numpy as np
import pytest
from support import ROOT, problem_of

from meshbandit import InputError
from meshbandit._policies import NeighbourLinks, TreeLinks
from meshbandit_lab import simulate
from meshbandit_lab._simulation import job_of

DECIDE = "tally[goal=decide]"
GREEDY = f"{ROOT}/examples/policy/greedy.py:Greedy"
EVERY = ["drrb", "tally", "split", "gossip-ucb", "dis-ucb", "dpe2", GREEDY]
SMALL = {"agents": 4, "arms": 3, "topology": "path", "heterogeneity": 0, "workers": 1}


def only(**settings):
    (result,) = simulate(**SMALL | {"trials": 3} | settings).values()
    return result


def job(**settings):
    problem = problem_of(**settings)
    return job_of(problem, problem.policies["drrb"])


def test_a_hop_takes_its_delay_and_a_round_trip_for_each_loss():
    links = TreeLinks(job(agents=2, link_loss=0.3, link_delay=5), range(20_000), 0)
    arrivals = links.spread(np.zeros(20_000, int))[:, 1]
    assert np.array_equal(arrivals, 5 + 10 * links.resends)
    shares = np.bincount(links.resends)[:3] / 20_000
    assert shares == pytest.approx([0.7, 0.7 * 0.3, 0.7 * 0.3**2], abs=0.01)


def test_totals_climb_a_tree_hop_by_hop():
    links = TreeLinks(job(agents=5, topology="path", link_delay=10), range(1), 0)
    assert links.gather(np.array([[7, 0, 0, 30, 0]])).tolist() == [[7, 17, 40, 30, 0]]
    assert links.spread(np.array([40])).tolist() == [[60, 50, 40, 50, 60]]


def test_a_lost_message_holds_up_only_those_who_wait_for_it():
    links = NeighbourLinks(job(agents=200, topology="ring:2", link_loss=0.1), range(1))
    waited = sum(int(links.exchange()[0]) for _ in range(300))
    # Some link of the 400 loses two messages in most rounds, so a barrier would wait over 600.
    assert 300 * 0.1 / 0.9 < waited < 300
    assert links.resends[0] == pytest.approx(300 * 400 * 0.1 / 0.9, rel=0.05)


@pytest.mark.parametrize("policy", EVERY)
def test_every_policy_resends_and_still_fills_its_horizon(policy):
    settings = {"policy": policy, "horizon": 300, "link_loss": 0.5, "link_delay": 1}
    lossy = only(**settings)
    assert lossy.pulls.sum(axis=-1) == pytest.approx(300)
    assert lossy.regret[..., -1] == pytest.approx(lossy.pulls @ lossy._problem.gaps)
    rounds = lossy.summary()["communication"]["rounds"]
    assert 1.6 < lossy.messages.mean() / (6 * rounds) < 3
    plain = only(policy=policy, horizon=300)
    assert lossy.bytes / lossy.messages == pytest.approx(plain.bytes / plain.messages, rel=0.1)
    alone = only(**settings, trials=1)
    assert (alone.messages[0], alone.regret[0].tolist()) == (
        lossy.messages[0],
        lossy.regret[0].tolist(),
    )


@pytest.mark.parametrize("policy", EVERY)
def test_no_message_arrives_before_its_time(policy):
    result = only(policy=policy, horizon=200, link_delay=500)
    assert np.isnan(result.decided_at).all()
    assert result.summary()["communication"]["rounds"] <= 1


@pytest.mark.parametrize("policy", ["drrb[radius=tight]", DECIDE, "split"])
def test_slow_or_lossy_links_decide_later_and_still_rightly(policy):
    usual, slow, lossy = (
        only(policy=policy, horizon=10**6, **links)
        for links in ({}, {"link_delay": 20}, {"link_delay": 20, "link_loss": 0.5})
    )
    assert usual.decided_at.mean() < slow.decided_at.mean() < lossy.decided_at.mean()
    assert not slow.wrong.any() and not lossy.wrong.any()


def test_drrb_waits_once_in_each_round_and_learns_the_same():
    usual, slow = (only(horizon=10**6, link_delay=slots) for slots in (None, 50))
    assert np.array_equal(usual.messages, slow.messages)
    rounds = usual.messages / 6
    # Pulls made during a wait serve later rounds, which saves at most a round's three slots.
    added = (slow.decided_at - usual.decided_at) / rounds
    assert (added >= 50 - 3).all() and (added < 50).all()


def test_the_usual_delays_change_nothing():
    for policy, slots in (("drrb", 0), ("tally", 1), ("split", 0), ("central", 9)):
        plain = only(policy=policy, horizon=400)
        stated = only(policy=policy, horizon=400, link_delay=slots, link_loss=0)
        assert plain.summary() == stated.summary()


def test_the_rule_can_be_set_apart_from_the_delay():
    def decided(**settings):
        return only(policy="tally", arms=2, gap=0.1, trials=10, **settings).summary()

    assert decided(delay=1) == decided(delay=1, rule="live")
    assert decided(rule="live")["decided_trials"] == 10
    assert decided(delay=1, rule="horizon")["decided_trials"] < 10
    assert decided() == decided(rule="horizon")
    with pytest.raises(InputError, match="--rule is not used by drrb"):
        only(policy="drrb", rule="live")
