"""The problem of an experiment that is started on a running mesh."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from meshbandit._base import InputError
from meshbandit._config import ExperimentConfig, PolicySettings, values_of
from meshbandit_coordinator._scenario.defaults import settings_in
from meshbandit_coordinator._scenario.policy_specs import split_spec
from meshbandit_coordinator._scenario.problem import Problem, load_for_any_graph
from meshbandit_coordinator._settings import (
    EXPERIMENT_SETTINGS,
    FORMAT,
    Scenario,
    flag,
    load_scenario,
)

_REPEATED = ("topology", "on_loss", "patience")


def experiment_problem(
    mesh: Problem, settings: Mapping[str, Any], config: ExperimentConfig | None = None
) -> Problem:
    """The experiment has settings of its own, on the sites and links of the mesh's problem.

    A scenario file may also have settings of the mesh. Those must be the mesh's own.
    ``config`` is that of an experiment which has begun, and keeps the defaults that it had then.
    """
    settings = dict(settings)
    format = settings.pop("format", FORMAT)
    given, of_mesh = load_scenario(None, settings, format).given, values_of(mesh.scenario)
    for name in sorted(given.keys() - EXPERIMENT_SETTINGS):
        if given[name] != of_mesh[name]:
            raise InputError(
                f"{flag(name)} is not a setting of one experiment, and the mesh has another value"
            )
    if "arm_names" not in given:
        raise InputError("name the experiment's arms with --arm-names")
    for spec in given.get("policy", ()):
        if PolicySettings(split_spec(spec, "--policy")[0]).is_custom:
            # Loading it would import a module that only a message has named.
            raise InputError(f"--policy {spec}: only a built-in policy can serve live choices")
    own = {name: value for name, value in given.items() if name in EXPERIMENT_SETTINGS}
    scenario = Scenario.of(own | {"live": True, "sites": list(mesh.sites)}, {}, format)
    problem = load_for_any_graph(scenario, settings_in(config) if config else {})
    problem.only_policy()
    # So that the scenario in its result repeats it on a mesh like this one.
    shared = {name: of_mesh[name] for name in _REPEATED if name in mesh.scenario.given}
    scenario = problem.scenario.with_settings(**shared).with_defaults(on_loss=of_mesh["on_loss"])
    problem = dataclasses.replace(problem, scenario=scenario, graph=mesh.graph, _mixings={})
    return problem.spelled_as((), config.arms) if config else problem
