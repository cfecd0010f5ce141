"""Turns a problem into what agents are told about it, and into its fingerprint."""

import hashlib

import msgspec

from meshbandit._protocol import (
    DEFAULT_EXPERIMENT,
    DEFAULT_STICKY_SECONDS,
    ExperimentConfig,
    PolicySettings,
)
from meshbandit_coordinator._membership.records import ExperimentRecord
from meshbandit_coordinator._scenario import Problem


def experiment_config(problem: Problem, number: int, name: str) -> ExperimentConfig:
    scenario, paces = problem.scenario, problem.weights.paces
    return ExperimentConfig(
        number=number,
        name=name,
        arms=list(problem.arms),
        policy=problem.only_policy()[1],
        horizon=problem.horizon,
        seed=scenario.seed,
        scale=problem.scale,
        draw=problem.draw,
        clip=bool(scenario.clip),
        reward_window_seconds=scenario.reward_window,
        default_reward=scenario.default_reward,
        sticky_seconds=scenario.sticky_for or DEFAULT_STICKY_SECONDS,
        may_evict=scenario.on_loss == "evict",
        private=scenario.private,
        weights=problem.weights.name,
        paces=[] if paces is None else paces.tolist(),
    )


def first_experiment(problem: Problem, started_at: float) -> ExperimentRecord:
    """The experiment that the coordinator's own scenario describes."""
    config = experiment_config(problem, 0, DEFAULT_EXPERIMENT)
    return ExperimentRecord(config, started_at, first_arms=len(config.arms))


def fingerprint(problem: Problem) -> bytes:
    """Equal for two problems only if a run of one can go on as a run of the other.

    Journals hold it, so it must never change for a problem that an earlier release could have.
    """
    table, paces = problem.table, problem.weights.paces
    policy, scale, usual = problem.only_policy()[1], problem.scale, PolicySettings()
    facts = (
        (problem.sites, problem.arms, problem.horizon, problem.scenario.seed, problem.draw),
        (scale.low, scale.high, scale.minimize),
        (policy.name, policy.delta, policy.radius, policy.mixing, policy.perron_beta, policy.q),
        (policy.goal, policy.tolerance, policy.interval, policy.options),
        (problem.graph.directed, problem.graph.edges.astype("<i8").tobytes()),
    )
    digest = hashlib.sha256(msgspec.msgpack.encode(facts))
    if table is not None:
        digest.update(table.offsets.astype("<i8").data)
        digest.update(table.values.astype("<f4").data)  # Coarse, to be the same on any machine.
    weights = [] if paces is None else paces.tolist()
    later = (scale.threshold, weights, policy.period, policy.min_duration, policy.watch)
    if later != (None, [], usual.period, usual.min_duration, usual.watch) or policy.sigma:
        digest.update(msgspec.msgpack.encode((*later, policy.sigma)))
    if problem.scenario.private:
        digest.update(b"private")
    return digest.digest()
