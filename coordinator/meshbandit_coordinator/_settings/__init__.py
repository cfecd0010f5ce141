"""Every setting as a flag and in a scenario file. It loads no numpy, so help is instant."""

from meshbandit._flags import flag
from meshbandit_coordinator._settings.scenario import Scenario
from meshbandit_coordinator._settings.scenario_file import (
    SETTINGS,
    load_scenario,
    resolved_settings,
    scenario_text,
)

__all__ = ["SETTINGS", "Scenario", "flag", "load_scenario", "resolved_settings", "scenario_text"]
