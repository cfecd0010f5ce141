"""What an operator's commands ask of the coordinator, and its answers."""

from typing import Any

from msgspec import Struct

from meshbandit._base import Count, Unit
from meshbandit._mesh.messages.wire import Text


class Command(Struct, kw_only=True):
    """Base of all commands. One is sent again and again until it is answered."""

    number: Count = 0  # Drawn at random, and the same in each repeat.


class Collect(Command, tag="Collect"):
    """Write an experiment's results so far or, with ``stop``, end the mesh and write them all."""

    stop: bool = False
    experiment: Text | None = None


class StartExperiment(Command, tag="StartExperiment"):
    """Begin a live experiment, with settings as in a scenario file."""

    name: Text
    settings: dict[str, Any]


class EndExperiment(Command, tag="EndExperiment"):
    """Write an experiment's result, and from then on serve one arm: the leader unless named."""

    name: Text
    serve: list[Text] = []  # An arm, and exceptions such as device=phone:classic.


class ChangeRollout(Command, tag="ChangeRollout"):
    """Set an experiment's exposure, or pause or resume it."""

    name: Text
    exposure: Unit | None = None
    is_paused: bool | None = None


class ListExperiments(Command, tag="ListExperiments"):
    """Ask for each experiment's state, leader and requests."""


class ListSites(Command, tag="ListSites"):
    """Ask for each site's state, release, links and traffic."""


class AddArm(Command, tag="AddArm"):
    """Give a running experiment a further arm."""

    name: Text
    experiment: Text | None = None
    value: str | None = None  # As JSON.


class RetireArm(Command, tag="RetireArm"):
    """Stop serving an arm."""

    name: Text
    experiment: Text | None = None


class AddSite(Command, tag="AddSite"):
    """Let a new site join, or take back one that was evicted or has lost its journal."""

    name: Text
    neighbours: list[Text] | None = None


class RemoveSite(Command, tag="RemoveSite"):
    """Take a site out of the mesh."""

    name: Text


class Receipt(Command, tag="Receipt"):
    """The answer to this command has arrived, so a coordinator that is ending need not wait."""


class Working(Struct, tag="Working"):
    """The command has been stored and will be carried out, even if its sender gives up."""


class Collected(Struct, tag="Collected"):
    """A result that has been written."""

    folder: str
    summary: dict[str, Any]
    unreached: list[str] = []  # The sites that did not answer.


class Done(Struct, tag="Done"):
    """A change is in force at every site but those that could not be reached."""

    message: str
    changed: bool = False  # False for the repeat of a command that had been carried out.
    unreached: list[str] = []
    warnings: list[str] = []
    experiments: list[dict[str, Any]] | None = None  # In answer to ``ListExperiments``.
    sites: dict[str, Any] | None = None  # In answer to ``ListSites``: a ``SiteOverview`` by name.


AnyCommand = (
    Collect
    | StartExperiment
    | EndExperiment
    | ChangeRollout
    | ListExperiments
    | ListSites
    | AddArm
    | RetireArm
    | AddSite
    | RemoveSite
    | Receipt
)
Answer = Working | Collected | Done
