"""What an experiment needs from a policy's learner, and what it lends it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from meshbandit._config import ExperimentConfig, MeshConfig
from meshbandit._mesh.links import Channel
from meshbandit._mesh.messages import Assignment, Body, Estimates, MessageCounts, Report
from meshbandit._mesh.tree import Tree
from meshbandit._policies.learning.traces import readable
from meshbandit._serving import PullCounter


class Snapshot(NamedTuple):
    """A learner's state as msgpack, in two parts so that a journal writes little in each round."""

    often: bytes
    seldom: bytes | None = None  # None if it has not changed since the last snapshot.
    # Any further parts that have changed, under names of the learner's own. None deletes one.
    parts: Mapping[str, bytes | None] = MappingProxyType({})


class Host(Protocol):
    """The experiment that a learner runs in: its settings and its links."""

    mesh: MeshConfig
    config: ExperimentConfig
    assignment: Assignment
    pull_counter: PullCounter
    message_counts: MessageCounts
    channels: dict[int, Channel]
    now: float  # By the site's clock, which suits durations and means nothing at another site.
    ticked_at: float  # The latest tick. Only a tick settles the choices whose windows have passed.
    secret: bytes  # Known to this site alone, and different in each experiment.
    tree: Tree  # Any masks are ready before the learner first moves.

    def time_of_day(self) -> float:
        """Seconds since 1970. They may be wrong, and may jump, so they only label records."""

    def post(self, channels: list[Channel], body: Body) -> None:
        """Queue one message for each of these neighbours. That is one send."""

    def reject(self, channel: Channel, reason: str) -> None:
        """Drop a link's next message as invalid."""


class Learner(ABC):
    """Runs a policy at one site, for one epoch."""

    bodies: Any  # The type of the messages it takes.
    # Its verdicts allow for what all sites have left out. If not, each site objects by itself.
    weighs_left_out = False

    def __init__(self, host: Host) -> None:
        self.host = host
        self.finished = False
        self.steps = 0

    @abstractmethod
    def advance(self) -> bool:
        """Take one step if all that it needs is there, and say whether it did.

        It is called after every message and on every tick. State is stored only after a step.
        """

    @abstractmethod
    def awaited(self) -> list[Channel]:
        """The links whose next message it needs. With none, it waits for its own samples."""

    @abstractmethod
    def view(self) -> Estimates | None: ...

    def guidance(self) -> tuple[int | None, list[int]]:
        """For live choices: the leader, and the arms that later plans are likely to ask for."""
        view = self.view()
        return None if view is None else view.leader, []

    @abstractmethod
    def error_bound(self) -> float | None: ...

    def describe(self, body: Body) -> dict[str, Any]:
        """A message that is just being posted, in a form for people."""
        return {"type": body.__struct_config__.tag, **readable(body)}

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """Its state, but for ``finished`` and ``steps``, which the host stores."""

    @abstractmethod
    def restore(self, snapshot: Snapshot) -> None:
        """Go on from the last of each part that ``snapshot`` gave."""

    def evidence_time(self, stepped_at: float | None) -> float | None:
        """When its newest evidence is from, by the site's clock, given when it last took a step."""
        return stepped_at

    def add_to_report(self, report: Report) -> None:  # noqa: B027
        """Fill in whatever the policy reports beyond its estimates."""


class LastingLearner(Learner):
    """It keeps its evidence while sites and arms come and go, where others would start over."""

    @abstractmethod
    def begin_epoch(self) -> None:
        """Go on with the host's new assignment, on its fresh channels."""

    @abstractmethod
    def reconfigure(self) -> None:
        """Follow the host's configuration, in which arms have been added or retired."""

    @abstractmethod
    def leave(self) -> None:
        """The site is being removed. Hand in what the others can still use."""

    @property
    @abstractmethod
    def has_left(self) -> bool:
        """Whether, after ``leave``, there is nothing more to hand in."""

    @abstractmethod
    def warnings(self) -> list[str]:
        """Whatever keeps it from learning, for the site's status."""
