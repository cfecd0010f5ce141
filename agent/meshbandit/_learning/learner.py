"""What the node needs from an algorithm, and what it lends it."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from meshbandit._links import Link
from meshbandit._policies import Policy
from meshbandit._protocol import Body, Place, Terms, Traffic, View
from meshbandit._rewards import Book, Source


class Host(Protocol):
    terms: Terms
    place: Place
    source: Source
    book: Book
    traffic: Traffic
    links: dict[int, Link]
    custom: type[Policy] | None

    def post(self, links: list[Link], body: Body) -> None:
        """Queue one message for each of these neighbours. That is one send."""

    def reject(self, link: Link, reason: str) -> None:
        """Drop a link's next message as invalid."""


class Learner(ABC):
    """Runs one epoch of a policy at one site."""

    bodies: Any  # The type of the messages it takes.

    def __init__(self, host: Host) -> None:
        self.host = host
        self.finished = False
        self.steps = 0

    @abstractmethod
    def advance(self) -> bool:
        """Take one step if all that it needs is there, and say whether it did."""

    @abstractmethod
    def awaited(self) -> list[Link]:
        """The links whose next message it needs. With none, it waits for its own samples."""

    @abstractmethod
    def view(self) -> View | None: ...

    @abstractmethod
    def guidance(self) -> tuple[int | None, list[int]]:
        """For live choices: the leader, and the arms that later plans are likely to ask for."""

    @abstractmethod
    def error_bound(self) -> float | None: ...

    @abstractmethod
    def describe(self, body: Body) -> dict[str, Any]:
        """A message that is just being posted, in a form for people."""

    @abstractmethod
    def position(self) -> tuple[Any, Any]:
        """Its state: the part that changes all the time, and the rest, or None if that has not."""

    @abstractmethod
    def restore(self, position: Any, rest: Any) -> None: ...
