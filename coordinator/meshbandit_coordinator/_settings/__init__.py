"""Every setting as a flag and in a scenario file. It loads no numpy, so help is instant."""

from meshbandit._config import flag
from meshbandit_coordinator._settings.scenario import BY_USE, FORMAT, TABLES, Scenario
from meshbandit_coordinator._settings.scenario_file import (
    SETTINGS,
    load_scenario,
    resolved_settings,
    scenario_text,
)

EXPERIMENT_SETTINGS = tuple(
    name
    for name, setting in SETTINGS.items()
    if name in ("arm_names", "range", "minimize", "clip", "threshold", "weights")
    or (
        setting.group in ("Policy", "Live") and "coordinator" in setting.commands and name != "live"
    )
)
"""The settings that each experiment on a live mesh has for itself."""
__all__ = [
    "BY_USE",
    "EXPERIMENT_SETTINGS",
    "FORMAT",
    "SETTINGS",
    "TABLES",
    "Scenario",
    "flag",
    "load_scenario",
    "resolved_settings",
    "scenario_text",
]
