"""The baselines and the example policy: their rules, and that sockets change nothing."""

import json
import re
import shlex
from math import log, sqrt

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr
from support import DATA, ROOT, cli, problem_of, run_mesh

from meshbandit import InputError
from meshbandit._policies.baselines.policies import _kl_index
from meshbandit._policies.lockstep import batch_context
from meshbandit._policies.lockstep.exchange import Exchange
from meshbandit._site.plugins import find_policy
from meshbandit_lab import simulate
from meshbandit_lab._simulation import job_of

GREEDY = f"{ROOT / 'examples' / 'policy' / 'greedy.py'}:Greedy"
TEN_ARMS = str(DATA / "ten-arms.csv")


class Batch:
    """One trial of a policy, played a round at a time. Its arrays are (agents, 1, arms)."""

    def __init__(self, policy, **settings):
        problem = problem_of(policy=[policy], **settings)
        job = job_of(problem, problem.policies[policy])
        make = find_policy(job.policy).simulator.run.keywords["make"]
        self.policy = make(batch_context(job, np.arange(1)), job.policy, 0.0, 1.0)
        self.weights = job.mixing.matrix.toarray()
        self.neighbours = [
            [other for other in np.flatnonzero(row) if other != site]
            for site, row in enumerate(self.weights)
        ]
        self._exchange, self._means = Exchange(job.graph, job.mixing, 1), problem.table.means
        self._random = np.random.default_rng(0)

    def play(self):
        plan = self.policy.plan()
        chances = np.take_along_axis(self._means[:, None], plan, axis=-1)
        rewards = (self._random.random(plan.shape) < chances).astype(float)
        if message := self.policy.message(rewards):
            self._exchange.message = message
            self.policy.merge(self._exchange)
        return plan[:, 0], rewards[:, 0]


@pytest.mark.parametrize("name", ["gossip-ucb", "dis-ucb"])
def test_a_consensus_baseline_follows_its_rules_written_out_for_each_agent(name):
    agents, arms, is_gossip = 5, 4, name == "gossip-ucb"
    batch = Batch(name, agents=agents, arms=arms, topology="path")
    _, x = batch.play()
    z, n, m, catch_ups = x.copy(), np.ones_like(x), np.ones_like(x), 0
    for slot in range(arms + 1, 600):
        plan, rewards = batch.play()
        d, earlier = np.zeros_like(x), n.copy()
        for site, ((arm,), (reward,)) in enumerate(zip(plan, rewards, strict=True)):
            if is_gossip:
                lags = n[site] < m[site] - agents
                bonus = np.sqrt(2 * agents * log(slot) / n[site]) + 64 / agents**17
            else:
                lags = n[site] <= m[site] - arms
                size = len(batch.neighbours[site]) + 1
                bonus = 1.01 * np.sqrt(3 * log(slot) / (size * n[site]))
            index = z[site] + bonus
            assert lags[arm] if lags.any() else index[arm] > index.max() - 1e-9
            catch_ups += lags.any()
            n[site, arm] += 1
            d[site, arm] = (reward - x[site, arm]) / n[site, arm]
        x = x + d
        heard = np.array([m[others].max(axis=0) for others in batch.neighbours])
        if is_gossip:
            one, other = np.flatnonzero(batch.policy._is_on_drawn_edge())
            assert other in batch.neighbours[one]
            z[[one, other]] = (z[one] + z[other]) / 2
            z, m = z + d, np.maximum(earlier, heard)
        else:
            z, m = batch.weights @ z + d, np.maximum(n, np.maximum(m, heard))
        np.testing.assert_allclose(batch.policy.estimates()[:, 0], z, atol=1e-12)
    assert catch_ups > 0


@pytest.mark.parametrize("name", ["gossip-ucb", "dis-ucb", GREEDY])
def test_estimates_always_add_up_to_the_sites_own_means(name):
    batch = Batch(name, means=TEN_ARMS, topology="star")
    totals, counts = np.zeros((2, 8, 10))
    for _ in range(500):
        plan, rewards = batch.play()
        totals[np.arange(8)[:, None], plan] += rewards
        counts[np.arange(8)[:, None], plan] += 1
        estimates = batch.policy.estimates()[:, 0]
        np.testing.assert_allclose(estimates.sum(axis=0), (totals / counts).sum(axis=0), atol=1e-9)
    assert np.ptp(estimates, axis=0).mean() < np.ptp(totals / counts, axis=0).mean() / 2


def test_gossip_draws_every_edge_equally_often():
    batch, slots = Batch("gossip-ucb", agents=5, topology="star"), 2_000
    batch.play()
    active = np.zeros(5)
    for _ in range(slots):
        batch.play()
        active += batch.policy._is_on_drawn_edge().ravel()
    assert active[0] == slots
    assert np.abs(active[1:] - slots / 4).max() < 4 * sqrt(slots * 3 / 16)


def test_a_dpe2_follower_plays_the_leaders_best_arm_one_slot_later_for_each_hop():
    batch, best = Batch("dpe2", agents=4, topology="path", heterogeneity=0), [0, 0, 0]
    explored = set()
    for _ in range(400):
        plan, _ = batch.play()
        assert plan[1:, 0].tolist() == best[:-4:-1]
        explored.add(int(plan[0, 0]))
        best.append(int(batch.policy.leader()[0, 0]))
    assert len(set(best)) > 1 and explored == set(range(10))


def test_the_dpe2_index_is_the_largest_mean_within_the_divergence():
    def excess(q, mean, count):
        return count * (rel_entr(mean, q) + rel_entr(1 - mean, 1 - q)) - 9

    cases = [(0.0, 5), (0.3, 20), (0.7, 900)]
    exact = [brentq(excess, mean + 1e-9, 1 - 1e-12, (mean, count)) for mean, count in cases]
    means, counts = np.array([*cases, (0, 0), (1, 3)]).T
    assert _kl_index(means, counts, 9) == pytest.approx([*exact, np.inf, 1], abs=1e-4)


@pytest.mark.parametrize("policy", ["gossip-ucb", "dis-ucb", "dpe2", f"{GREEDY}[epsilon=0.3]"])
async def test_a_run_over_loopback_equals_one_simulated_trial(tmp_path, policy):
    settings = {"agents": 5, "arms": 4, "topology": "path", "horizon": 80, "seed": 3}
    allowed = {"policy": GREEDY} if policy.startswith(GREEDY) else {}
    run = await run_mesh(tmp_path, lambda site: allowed, policy=[policy], **settings)
    trial = simulate(policy=[policy], trials=1, **settings)[policy].summary()
    assert run["status"] == "complete" and not run["decided"]
    for name in ("pulls", "estimates", "best_arm", "regret"):
        assert run[name] == trial[name], name
    assert trial["communication"].items() <= run["communication"].items()


@pytest.mark.parametrize("policy", ["gossip-ucb", "dis-ucb", "dpe2", GREEDY])
def test_a_trial_is_the_same_alone_and_in_a_batch(policy):
    alone, batch = (
        simulate(policy=[policy], trials=trials, horizon=200, heterogeneity=0)[policy].regret
        for trials in (1, 3)
    )
    assert (alone[0] == batch[0]).all() and (batch[0] != batch[1]).any()


def test_the_examples_setting_decides_how_much_it_explores():
    specs = [f"{GREEDY}[epsilon={epsilon}]" for epsilon in (1, 0.1)]
    always, seldom = simulate(policy=specs, means=TEN_ARMS, trials=6, horizon=700).values()
    assert always.regret[..., -1].mean() == pytest.approx(0.225 * 700, rel=0.03)
    assert seldom.regret[..., -1].mean() < 0.225 * 700 / 3


@pytest.mark.parametrize("setting", ["epsilon=2", "epsilon=much", "epsilon=nan", "eta=0.1"])
def test_the_example_refuses_a_bad_setting(setting):
    with pytest.raises(InputError, match="epsilon"):
        simulate(policy=[f"{GREEDY}[{setting}]"], trials=1, horizon=50)


@pytest.mark.system
def test_the_examples_commands_work_as_printed(tmp_path):
    readme = (ROOT / "examples" / "policy" / "README.md").read_text()
    simulated, run = (
        cli(*shlex.split(line), "--json", "--no-report", "--out", tmp_path / str(place), cwd=ROOT)
        for place, line in enumerate(re.findall(r"^meshbandit (.*)", readme, re.MULTILINE))
    )
    assert (simulated.returncode, run.returncode) == (0, 0), simulated.stderr + run.stderr
    assert json.loads(simulated.stdout)["results"][1]["policy"] == json.loads(run.stdout)["policy"]
