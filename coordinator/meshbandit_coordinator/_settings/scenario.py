"""A scenario: the settings of a mesh, of its first experiment and of a simulation."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from meshbandit._config import ExperimentSettings, from_values, settings_of
from meshbandit_coordinator._settings.mesh import MeshSettings
from meshbandit_coordinator._settings.simulation import SimulationSettings

FORMAT = 2  # Of scenario files.

Settings = Mapping[str, Any]
"""Values under the names that users know, of any of the groups."""


class Scenario(Struct, frozen=True, kw_only=True):
    """The three groups, and the values that they were made from. Each is checked on its own."""

    mesh: MeshSettings
    experiment: ExperimentSettings
    simulation: SimulationSettings

    given: Settings  # By the user.
    defaults: Settings  # Those that depend on the use. There are none until the problem is loaded.
    format: int  # Of the file that it is from.

    @classmethod
    def of(cls, given: Settings, defaults: Settings, format: int = FORMAT) -> "Scenario":
        values = {**defaults, **given}
        return from_values(cls, values, given=given, defaults=defaults, format=format)

    def with_settings(self, **settings: Any) -> "Scenario":
        """As though these had been given too."""
        return self.of({**self.given, **settings}, self.defaults, self.format)

    def with_defaults(self, **defaults: Any) -> "Scenario":
        return self.of(self.given, {**self.defaults, **defaults}, self.format)


SETTINGS = settings_of(Scenario)
EXPERIMENT_SETTINGS = settings_of(ExperimentSettings)
