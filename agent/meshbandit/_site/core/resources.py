"""What a site gives to each of its experiments."""

from collections.abc import Callable
from dataclasses import dataclass

from meshbandit._config import ExperimentConfig, MeshConfig, PolicySettings
from meshbandit._policies import Description
from meshbandit._policies.learning import Observations
from meshbandit._serving import Rewards
from meshbandit._serving.choices import ChoiceTracker
from meshbandit._storage import Stored

Supply = Callable[[MeshConfig, ExperimentConfig, bytes], Rewards | ChoiceTracker | None]
"""Given an experiment and the site's secret, checks that the agent can run it, and gives the site's
own rewards: None if the coordinator is to send them."""


@dataclass(frozen=True)
class SiteResources:
    secret: bytes
    site: Callable[[], int | None]  # Its number, once it has been placed.
    release: str
    serves_choices: bool  # To an application, which must be answered whatever goes wrong.
    requires_privacy: bool  # It takes no part in an experiment that is not private.
    supply: Supply
    find_policy: Callable[[PolicySettings], Description]
    stamp: Callable[[float], float]  # Turns the site's time into the time of day, for a record.
    time_of_day: Callable[[float], float]  # The same, for a time that is not recorded.
    stored: Stored
    table: bytearray  # As the coordinator sent it: the offsets of its cells, then their values.
    observations: Observations
