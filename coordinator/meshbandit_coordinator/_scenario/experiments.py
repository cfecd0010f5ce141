"""The problem of an experiment that is started on a running mesh."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from meshbandit._base import InputError
from meshbandit._config import ExperimentConfig, PolicySettings
from meshbandit_coordinator._scenario.defaults import settings_in
from meshbandit_coordinator._scenario.policy_specs import split_spec
from meshbandit_coordinator._scenario.problem import Problem, load_for_any_graph
from meshbandit_coordinator._settings import EXPERIMENT_SETTINGS, FORMAT, flag, load_scenario


def experiment_problem(
    mesh: Problem, settings: Mapping[str, Any], config: ExperimentConfig | None = None
) -> Problem:
    """The experiment has settings of its own, on the sites and links of the mesh's problem.

    A scenario file may also have settings of the mesh. Those must be the mesh's own.
    ``config`` is that of an experiment which has begun, and keeps the defaults that it had then.
    """
    settings = dict(settings)
    format = settings.pop("format", FORMAT)
    if format not in range(1, FORMAT + 1):
        raise InputError(f"this release reads the scenario formats 1 to {FORMAT} only")
    given = load_scenario(None, settings)
    for name in sorted(given.given - set(EXPERIMENT_SETTINGS)):
        if getattr(given, name) != getattr(mesh.scenario, name):
            raise InputError(
                f"{flag(name)} is not a setting of one experiment, and the mesh has another value"
            )
    if given.arm_names is None:
        raise InputError("name the experiment's arms with --arm-names")
    for spec in given.policy or ():
        if PolicySettings(split_spec(spec, "--policy")[0]).is_custom:
            # Loading it would import a module that only a message has named.
            raise InputError(f"--policy {spec}: only a built-in policy can serve live choices")
    own = {name: value for name, value in settings.items() if name in EXPERIMENT_SETTINGS}
    own |= {"live": True, "sites": list(mesh.sites)}
    problem = load_for_any_graph(
        load_scenario(None, own, format), settings_in(config) if config else {}
    )
    problem.only_policy()
    shared = {"topology", "on_loss", "patience"} & mesh.scenario.given
    scenario = replace(
        problem.scenario,
        given=problem.scenario.given | shared,
        **{name: getattr(mesh.scenario, name) for name in shared | {"on_loss"}},
    )
    return dataclasses.replace(problem, scenario=scenario, graph=mesh.graph, _mixings={})
