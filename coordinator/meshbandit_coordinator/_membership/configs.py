"""Turns a problem into what agents are told about it, and into its fingerprint."""

import hashlib
from typing import Any

import msgspec

from meshbandit._base import InputError, time_text
from meshbandit._config import DEFAULT_EXPERIMENT, ExperimentConfig, PolicySettings
from meshbandit_coordinator._membership.records import ExperimentRecord
from meshbandit_coordinator._scenario import Problem, settings_in, with_other_defaults
from meshbandit_coordinator._settings import SETTINGS, flag

_UNUSED_WINDOW_SECONDS = 300.0  # For an application that joins a mesh which measures.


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
        clip=scenario.clip,
        reward_window_seconds=scenario.reward_window or _UNUSED_WINDOW_SECONDS,
        default_reward=None if scenario.default_reward == "skip" else scenario.default_reward,
        sticky_seconds=scenario.sticky_for,
        may_evict=scenario.on_loss == "evict",
        private=bool(scenario.private),
        weights=problem.weights.name,
        paces=[] if paces is None else paces.tolist(),
    )


def first_experiment(problem: Problem, started_at: float) -> ExperimentRecord:
    """The experiment that the coordinator's own scenario describes."""
    config = experiment_config(problem, 0, DEFAULT_EXPERIMENT)
    return ExperimentRecord(config, started_at, first_arms=len(config.arms))


def as_begun(problem: Problem, experiments: list[ExperimentRecord]) -> Problem:
    """With the stored values of the settings that were not given, whatever the defaults are now."""
    if not experiments:
        return problem
    first, stored = experiments[0], settings_in(experiments[0].config)
    is_own = first.settings is None  # Else the scenario has no experiment, and only --on-loss.
    return with_other_defaults(problem, stored=stored if is_own else {"on_loss": stored["on_loss"]})


def require_same_settings(problem: Problem, stored: ExperimentConfig) -> None:
    """Refuse settings that differ from those under which the evidence was gathered."""
    then, now = settings_in(stored), settings_in(experiment_config(problem, 0, stored.name))
    if problem.scenario.clip and stored.clip is None and problem.scenario.live:
        del then["clip"]  # It is the default there.
    then["policy"], now["policy"] = stored.policy.name, problem.only_policy()[1].name
    for name in sorted(then.keys() & problem.scenario.given - {"on_loss"}):
        if then[name] != now.get(name):
            raise InputError(
                f"--state {problem.scenario.state} holds a run that began with"
                f" {_as_typed(name, then[name])}, and not {_as_typed(name, now.get(name))}. Resume"
                f" it without {flag(name)}, and use `meshbandit experiment start` or an empty"
                " folder for other settings"
            )


def _as_typed(name: str, value: Any) -> str:
    if value is None:
        return f"no {flag(name)}"
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    if SETTINGS[name].value in ("SECONDS", "TIME"):
        value = time_text(value)
    return f"{flag(name)} {value}"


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
    if table is not None and problem.draw == "whole":
        digest.update(table.played("whole").values.astype("<f4").data)
    weights = [] if paces is None else paces.tolist()
    later = (scale.threshold, weights, policy.period, policy.min_duration, policy.watch)
    if later != (None, [], usual.period, usual.min_duration, usual.watch) or policy.sigma:
        digest.update(msgspec.msgpack.encode((*later, policy.sigma)))
    if problem.scenario.private:
        digest.update(b"private")
    return digest.digest()
