"""Every setting as a flag and in a scenario file. It loads no numpy, so help is instant."""

from meshbandit._config import flag
from meshbandit_coordinator._settings.mesh import BUILT_IN, TABLES, MeshSettings
from meshbandit_coordinator._settings.scenario import (
    EXPERIMENT_SETTINGS,
    FORMAT,
    SETTINGS,
    Scenario,
    Settings,
)
from meshbandit_coordinator._settings.scenario_file import (
    load_scenario,
    resolved_settings,
    scenario_text,
)
from meshbandit_coordinator._settings.simulation import SimulationSettings

__all__ = [
    "BUILT_IN",
    "EXPERIMENT_SETTINGS",
    "FORMAT",
    "SETTINGS",
    "TABLES",
    "MeshSettings",
    "Scenario",
    "Settings",
    "SimulationSettings",
    "flag",
    "load_scenario",
    "resolved_settings",
    "scenario_text",
]
