"""Turns a problem into what agents are told about its experiment."""

from collections.abc import Iterable

from msgspec.structs import replace

from meshbandit._base import checked_name
from meshbandit._config import DEFAULT_EXPERIMENT, ExperimentConfig, Rollout, from_values, values_of
from meshbandit_coordinator._membership.records import ExperimentRecord
from meshbandit_coordinator._membership.rollouts import exposed
from meshbandit_coordinator._scenario import Problem


def experiment_config(
    problem: Problem, number: int, name: str, running: Iterable[ExperimentConfig] = ()
) -> ExperimentConfig:
    mesh, layer = problem.scenario.mesh, problem.scenario.experiment.layer
    config = from_values(
        ExperimentConfig,
        values_of(problem.scenario.experiment),
        number=number,
        name=name,
        arms=list(problem.arms),
        arm_values=list(problem.arm_values),
        policy=problem.only_policy()[1],
        horizon=problem.horizon,
        seed=mesh.seed,
        scale=problem.scale,
        launch=problem.launch,
        draw=problem.draw,
        may_evict=mesh.on_loss == "evict",
        weights=problem.weights.name,
        relative_weights=problem.weights.as_list(),
        layer=None if layer is None else checked_name(layer.strip(), "layer"),
    )
    return replace(config, rollout=exposed(config, Rollout(()), config.exposure, running))


def first_experiment(problem: Problem, started_at: float) -> ExperimentRecord:
    """The experiment that the coordinator's own scenario describes."""
    config = experiment_config(problem, 0, DEFAULT_EXPERIMENT)
    return ExperimentRecord(config, started_at, first_arms=len(config.arms))
