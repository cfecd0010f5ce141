"""Holds a restarted coordinator to the settings that its run began with."""

from typing import Any

from meshbandit._base import InputError, time_text
from meshbandit._config import ExperimentConfig
from meshbandit_coordinator._membership.configs import experiment_config
from meshbandit_coordinator._membership.records import Records
from meshbandit_coordinator._scenario import Problem, settings_in, with_other_defaults
from meshbandit_coordinator._settings import SETTINGS, flag


def as_begun(problem: Problem, records: Records) -> Problem:
    """With the stored values of the settings that were not given, whatever the defaults are now."""
    assert records.mesh is not None
    sites, arms = [site.name for site in records.mesh.sites], []
    if records.experiments:
        config = records.experiments[0].config
        stored = settings_in(config)
        if records.experiments[0].settings is None:
            problem = with_other_defaults(problem, stored=stored, stored_draw=config.draw)
            arms = config.arms
        else:  # The scenario has no experiment of its own.
            problem = with_other_defaults(problem, stored={"on_loss": stored["on_loss"]})
    return problem.spelled_as(sites, arms)


def require_same_settings(problem: Problem, stored: ExperimentConfig) -> None:
    """Refuse settings that differ from those under which the evidence was gathered."""
    config, given = experiment_config(problem, 0, stored.name), problem.scenario.given
    then = settings_in(stored) | {"policy": stored.policy.name}
    now = settings_in(config) | {"policy": config.policy.name}
    del then["on_loss"]  # A restart is how one changes it.
    del then["exposure"]  # `experiment set` may have changed it.
    if stored.arm_values or "values" in given:  # An earlier release had no booleans.
        for settings, each in (then, stored), (now, config):  # Without the arms added since.
            pairs = zip(each.arms[: len(config.arms)], each.arm_values, strict=False)
            settings["values"] = ",".join(map("=".join, pairs)) or None
    if config.clip and stored.clip is None and problem.use.is_live:
        del then["clip"]  # It is the default there.
    for name, setting in sorted(SETTINGS.items(), key=lambda each: each[0] not in given):
        if name in then and then[name] != now[name] and (name in given or not setting.by_use):
            other = f", and not {_as_typed(name, now[name])}" if name in given else ""
            raise InputError(
                f"--state {problem.scenario.mesh.state} holds a run that began with"
                f" {_as_typed(name, then[name])}{other}. Resume it as it began, and use `meshbandit"
                " experiment start` or an empty folder for other settings"
            )
    if _derived(config) != _derived(stored):
        raise another_scenario(problem)


def _derived(config: ExperimentConfig) -> tuple[object, ...]:
    """What may differ though no one flag does: by a file, a spec's brackets or a default."""
    measured = config.scale, config.launch, config.draw
    return config.policy, *measured, config.relative_weights, config.private


def another_scenario(problem: Problem) -> InputError:
    return InputError(
        f"--state {problem.scenario.mesh.state} holds an unfinished run of another scenario. Resume"
        " it with the settings and files that it began with, or name an empty folder"
    )


def _as_typed(name: str, value: Any) -> str:
    if value is None or (value is False and not SETTINGS[name].has_no):
        return f"no {flag(name)}"
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    if SETTINGS[name].value in ("SECONDS", "TIME"):
        value = time_text(value)
    return f"{flag(name)} {value:.12g}" if isinstance(value, float) else f"{flag(name)} {value}"
