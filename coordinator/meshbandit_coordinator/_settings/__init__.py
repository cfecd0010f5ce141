"""Every setting as a flag and in a scenario file. It loads no numpy, so help is instant."""

from meshbandit_coordinator._settings.scenario import EVERY, Scenario, flag, require_companions
from meshbandit_coordinator._settings.scenario_file import (
    SETTINGS,
    Setting,
    convert,
    load_scenario,
    resolved_settings,
    scenario_text,
)

__all__ = [
    "EVERY",
    "SETTINGS",
    "Scenario",
    "Setting",
    "convert",
    "flag",
    "load_scenario",
    "require_companions",
    "resolved_settings",
    "scenario_text",
]
