"""The part of live choices that belongs to a policy: which arm to give, and what to learn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec

from meshbandit._base import LeftOutCause
from meshbandit._stats import Floats

Outcome = Literal["rewarded", "defaulted", "missing", "untracked", "unsettled"]
"""How a choice ended: with a reward, with the default one or with none after its window, at once
because too many were waiting, or with its experiment."""


class Profile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What is kept of a request's context. It never leaves the site."""

    segments: tuple[int, ...] = ()
    covariates: tuple[float, ...] = ()  # NaN where one is missing.
    odd: tuple[int, ...] = ()  # The attributes whose values were of no use.
    shifts: tuple[float, ...] = ()  # By metric, what the covariates add to every arm's guess.


class Pick(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A sampler's answer to one request. Journals hold its fields by position."""

    arm: int
    counted: bool  # Its reward may enter the evidence.
    probability: float | None = None  # None if the policy does not draw at random.
    epoch: int | None = None
    period: int | None = None
    # What is left out of its reward enters the second score times this. It is 0 unless the choice
    # is counted and helps to compare arms.
    weight: float = 0.0
    profile: Profile | None = None


class PeriodRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the decision log says of one period at one site. Guesses are from 0 to 1."""

    epoch: int
    period: int
    shares: list[float]
    guesses: list[float]
    counted: bool | None  # Whether its requests entered the evidence. None if the site never heard.
    decided: bool = False  # It was planned after a certificate.
    # How the contest stood once the period's fate was known. A dropped arm has the arm that beat
    # it, and the number of requests that had been counted by then.
    winner: int | None = None
    dropped: dict[int, tuple[int, int]] = {}
    settled: dict[int, tuple[int, int]] = {}  # The same, for arms that are within the tolerance.
    compared: dict[int, int] = {}  # For both kinds, on how many of the last of those requests.
    metric: int = 0  # The one that the guesses and the fate are about.
    harmful: list[int] = []
    requests_to_decision: int | None = None
    first_serial: int = 0  # A pause has cut the windows of any earlier choices.


class MetricTerms(NamedTuple):
    """How a site counts one metric."""

    window_seconds: float
    empty: float | None  # A visitor's reward before any event. None leaves the visitor out.


class Value(NamedTuple):
    """A visitor's reward on one metric so far, and what the evidence lacks of it."""

    reward: float | None
    excess: float = 0.0  # Beyond the range.
    outside: float = 0.0  # From events that were late or, for one reward, further.


@dataclass(frozen=True)
class SamplerHost:
    """What a tracker lends its sampler."""

    window_seconds: float
    default_reward: float | None  # From 0 to 1.
    record: Callable[[Any], None]  # Journals one of the sampler's own events.
    log_period: Callable[[PeriodRecord], None]  # For the decision log. Never in ``apply``.
    metrics: tuple[MetricTerms, ...] = ()  # None if each choice just waits for one reward.


class Sampler(ABC):
    """Picks the arms of one experiment's live choices, and gathers their rewards for its learner.

    A ``ChoiceTracker`` calls it, and stores its state with its own. What must survive a restart
    may change only in the ``on_`` methods and ``apply``, since those are replayed from the journal.
    """

    State: ClassVar[Any]  # The declared type of ``snapshot``.
    Event: ClassVar[Any]  # The declared type of what it gives to ``change``.
    renews_windows: ClassVar[bool] = False  # A restart gives a new window, not only the downtime.
    assumes_no_drift: ClassVar[bool] = False  # So a change in an arm's rewards needs a warning.

    shares: Floats | None = None
    """Each arm's chance in a counted pick, if it draws at random. A change makes a new array."""

    def __init__(self, host: SamplerHost, arms: int) -> None:
        self.host, self.arms = host, arms
        self.retired: set[int] = set()  # Never to be picked again. The tracker keeps it.
        self.leader: int | None = None
        self.ahead: list[int] = []
        self.is_learning = True
        self.unsaved_bytes = 0  # Roughly how much ``spill`` would give.
        self.winner: int | None = None  # The certified arm, to which returning keys move.

    def guide(self, leader: int | None, ahead: list[int], is_learning: bool) -> None:
        """Hear the learner's leader, and the arms that it is likely to ask for later."""
        self.leader, self.ahead, self.is_learning = leader, ahead, is_learning

    @abstractmethod
    def pick(self, serial: int, room: float) -> Pick:
        """The arm for a new choice.

        ``room`` is the free share of the limit on waiting choices. With none, the choice cannot
        be tracked and must not be counted.
        """

    def uncounted(self, arm: int) -> Pick:
        """The answer to a request that must get this arm, and so cannot count."""
        return Pick(arm, False, 1.0)

    @abstractmethod
    def arms_in_play(self) -> Collection[int]:
        """The arms that ``pick`` may give now. A request that rules one out is not counted."""

    @abstractmethod
    def on_chosen(self, serial: int, pick: Pick, time: float) -> None:
        """A counted choice has been made."""

    @abstractmethod
    def on_settled(self, serial: int, pick: Pick, reward: float | None, outcome: Outcome) -> None:
        """A counted choice has ended. The reward is from 0 to 1, or None if it is missing."""

    @abstractmethod
    def on_left_out(self, pick: Pick, cause: LeftOutCause, amount: float) -> None:
        """Part of a counted choice's outcome is not in the evidence. It has been weighted."""

    def on_untracked(self) -> None:  # noqa: B027
        """A request could not be counted, because the site is past a limit."""

    def on_arms_changed(self) -> None:  # noqa: B027
        """``arms`` or ``retired`` has grown."""

    def count_open_periods(self) -> int:
        """Those that would be left over if the experiment ended now."""
        return 0

    def open_periods(self, first: int, end: int) -> list[PeriodRecord]:
        """Some of those, for the decision log."""
        return []

    def change(self, event: Any) -> None:
        """Make a change of the sampler's own, such as a new plan, so that it is journalled."""
        self.host.record(event)
        self.apply(event)

    @abstractmethod
    def apply(self, event: Any) -> None: ...

    @abstractmethod
    def snapshot(self) -> Any: ...

    @abstractmethod
    def restore(self, state: Any) -> None: ...

    def spill(self) -> Iterable[tuple[bytes, bytes | None]]:
        """The changed rows of any state that is too large for each snapshot. None deletes one."""
        return ()

    def load(self, rows: Iterable[bytes]) -> None:  # noqa: B027
        """Take back all those rows, after ``restore``."""

    @property
    def size(self) -> int:
        """Roughly how many items a snapshot holds. A large one is written less often."""
        return 0

    @property
    @abstractmethod
    def is_ready(self) -> bool:
        """Whether the learner can move at once, and should not wait for the next tick."""

    def owed(self) -> int:
        """How many more choices the learner waits for."""
        return 0

    @property
    def wants_measurement(self) -> bool:
        """Whether a site that makes its own choices should make one now."""
        return self.owed() > 0

    @abstractmethod
    def awaited(self) -> int:
        """How many rewards the learner waits for, of choices that have been made."""


class MetricSampler(Sampler):
    """It also takes the metrics of its host. A visitor is then counted at once, and revised."""

    @abstractmethod
    def with_profile(self, pick: Pick, profile: Profile) -> Pick:
        """The pick with the request's profile, whose shifts it sets without regard to the arm."""

    @abstractmethod
    def on_revised(
        self, serial: int, pick: Pick, metric: int, before: Value, after: Value, cause: LeftOutCause
    ) -> None:
        """An event has changed a counted visitor's value. ``cause`` is that of what is outside."""

    @abstractmethod
    def on_cut(self, now: float, serial: int) -> None:
        """Leave out every period that has a window open now. Choices from ``serial`` on count."""
