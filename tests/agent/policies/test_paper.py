"""A test for each claim of the paper that can be checked, on the policy alone."""

from math import log, sqrt

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import problem_of

from meshbandit._policies.drrb import NO_LABEL, Drrb, ces
from meshbandit._policies.lockstep import batch_context
from meshbandit._policies.lockstep.exchange import Exchange
from meshbandit_lab._simulation import job_of

TOPOLOGIES = ("ring:4", "ring:2", "path", "star", "grid", "erdos-renyi:0.5", "directed-ring")
meshes = st.fixed_dictionaries(
    {
        "agents": st.integers(2, 9),
        "topology": st.sampled_from(TOPOLOGIES),
        "seed": st.integers(0, 99),
    }
)


class Mesh:
    """All agents' policies in one batch, played a round at a time on rewards that a test gives."""

    def __init__(self, trials=1, **settings):
        self.problem = problem_of(**settings)
        self.job = job = job_of(self.problem, *self.problem.policies.values())
        self.policy = Drrb(
            batch_context(job, np.arange(trials)), job.policy, job.consensus_error, 1.0
        )
        self.exchange = Exchange(job.graph, job.mixing, trials)
        self.weights = job.mixing.matrix.toarray()

    def play(self, rewards):
        """`rewards` is by agent, trial and arm."""
        self.exchange.message = self.policy.message(rewards[..., self.policy.columns])
        if self.exchange.message is not None:
            self.policy.merge(self.exchange)

    def play_bernoulli(self, random):
        means = self.problem.table.means[:, None]
        self.play((random.random((*self.policy.context.shape, self.job.arms)) < means) * 1.0)


@given(meshes, st.integers(1, 25))
def test_ces_has_the_closed_form_of_appendix_d1(settings, samples):
    mesh = Mesh(arms=2, **settings)
    rewards = np.random.default_rng(samples).random((samples, settings["agents"], 1, 2))
    for each in rewards:
        mesh.play(each)
    powers = [np.linalg.matrix_power(mesh.weights, samples - 1 - n) for n in range(samples)]
    closed = sum(power @ each[:, 0] for power, each in zip(powers, rewards, strict=True)) / samples
    assert mesh.policy.estimates()[:, 0] == pytest.approx(closed, abs=1e-10)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(("agent", "sample"), [(0, 0), (3, 0), (5, 17), (2, 39)])
def test_section_4_every_sample_weighs_one_over_n_tau(topology, agent, sample):
    mesh = Mesh(agents=6, arms=2, topology=topology)
    for number in range(40):
        rewards = np.zeros((6, 1, 2))
        rewards[agent] = number == sample
        mesh.play(rewards)
    assert mesh.policy.estimates()[..., 0].mean() == pytest.approx(1 / (6 * 40))


@given(meshes)
def test_lemma_2_consensus_error_is_within_c_over_n_and_the_papers_term(settings):
    mesh, agents = Mesh(arms=2, gap=0, **settings), settings["agents"]
    mixing, total = mesh.job.mixing, 0
    lopsided = np.broadcast_to(
        (np.arange(agents) < agents // 2)[:, None, None] * 1.0, (agents, 1, 2)
    )
    for samples in range(1, 60):
        mesh.play(lopsided)
        total += lopsided.mean()
        error = np.abs(mesh.policy.estimates() - total / samples).max()
        assert error <= mixing.consensus_error / samples + 1e-9
        assert error <= ces.radius(samples, agents, mixing.lambda2, sqrt(agents), 0)


@pytest.mark.parametrize("topology", ["complete", "ring:4"])
def test_lemma_1_an_estimate_leaves_its_radius_with_chance_under_two_delta(topology):
    mesh, delta = Mesh(trials=1_000, arms=2, gap=0, topology=topology), 0.05
    random = np.random.default_rng(1)
    for samples in range(1, 201):
        mesh.play_bernoulli(random)
        radius = ces.radius(samples, 8, mesh.job.mixing.lambda2, sqrt(8), log(1 / delta))
        misses = np.abs(mesh.policy.estimates() - mesh.job.means) > radius
        assert misses.mean(axis=1).max() <= 2 * delta
    assert radius < 0.06, "the radius is too wide for this test to mean anything"


@hypothesis.settings(max_examples=12)
@given(meshes, st.sampled_from(["drrb[q=0,delta=0.5]", "drrb[radius=tight]"]))
def test_section_3_1_all_agents_eliminate_an_arm_in_the_same_round(settings, policy):
    mesh = Mesh(trials=3, arms=5, horizon=50, policy=policy, **settings)
    random = np.random.default_rng(settings["seed"])
    for _ in range(400):
        mesh.play_bernoulli(random)
        assert (mesh.policy.plan() == mesh.policy.plan()[0]).all()
        assert (mesh.policy.eliminated() == mesh.policy.eliminated()[0]).all()
    assert mesh.policy.eliminated().any()


def test_equation_6_a_label_is_the_pulls_slot_plus_candidates_times_diameter_and_never_moves():
    mesh = Mesh(agents=5, arms=3, topology="path", q=0, delta=0.5, horizon=3)
    rewards = np.broadcast_to([1.0, 0.0, 1.0], (5, 1, 3))
    while mesh.policy.labels is None:
        slot = int(mesh.policy.slot[0, 0])
        mesh.play(rewards)
    label = slot + 2 + 3 * 4
    while not mesh.policy.eliminated().any():
        assert mesh.policy.labels[0, 0].tolist() == [NO_LABEL, label, NO_LABEL]
        mesh.play(rewards)
    assert mesh.policy.eliminated()[0, 0].tolist() == [0, label + 1, 0]


def test_line_15_the_last_arm_stays_even_when_every_arm_has_a_label():
    mesh = Mesh(agents=2, arms=2, topology="path", q=0, delta=0.99, horizon=1)
    opposed = np.array([[[1.0, 0.0]], [[0.0, 1.0]]])
    mesh.play(opposed)
    mesh.policy.samples = 100  # So that each agent rules out the other's favourite at once.
    mesh.play(opposed)
    mesh.play(opposed)
    assert mesh.policy.candidates.sum(axis=-1).tolist() == [[1], [1]]
    assert mesh.policy.leader().tolist() == [[1], [1]]


def test_theorem_2_nothing_is_planned_after_the_last_elimination():
    mesh, random = Mesh(arms=2, gap=0.4), np.random.default_rng(0)
    while not mesh.policy.eliminated().any():
        assert (mesh.policy.plan() >= 0).all()
        mesh.play_bernoulli(random)
    assert (mesh.policy.plan() == -1).all()


def test_theorem_1_the_error_bound_is_2tkn_delta_and_follows_the_flag():
    assert Mesh(agents=3, arms=3, horizon=5_000).policy.error_bound() == pytest.approx(0.0036)
    assert Mesh(delta=0.01).policy.error_bound() == pytest.approx(0.01)


def test_a_q_too_small_for_lemma_1_voids_the_error_bound():
    assert Mesh(q=1).policy.error_bound() is None
    assert Mesh(q=1.75).policy.error_bound() is not None
