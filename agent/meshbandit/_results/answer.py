"""The answer to an experiment's question, in the user's own names and units.

A site's status, a run's summary and a simulated trial each contain one ``Answer``. A new fact is a
field here, a line in building.py, and a sentence or a column in wording.py. The descriptions
appear in the sidecar's /openapi.json.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from meshbandit._config import Combine, Scale
from meshbandit._mesh.messages import SplitTest
from meshbandit._results.flat import Flat


def doc(text: str) -> Meta:
    """A field's description."""
    return Meta(description=text)


class Question(Flat, frozen=True, kw_only=True):
    """What "best" means.

    >>> Question.of(Scale.parse(None, minimize=True, threshold=200), "traffic").objective
    'share of rewards at or below 200 over sites, weighted by traffic'
    """

    objective: str
    weights: Annotated[str, doc("How the sites are weighted.")]
    range: Annotated[list[float], Meta(min_length=2, max_length=2)]
    minimize: bool
    threshold: Annotated[float | None, doc("With --threshold, what rewards are compared with.")]
    threshold_side: Annotated[str | None, doc("With --threshold, the side of it that is good.")]

    @classmethod
    def of(cls, scale: Scale, weights: str) -> "Question":
        question = cls(objective="", weights=weights, **scale.facts())
        objective = f"{question.measure} over sites, {question.weighting}"
        return msgspec.structs.replace(question, objective=objective)

    @property
    def measure(self) -> str:
        """What the means are of."""
        if self.threshold is None:
            return "mean"
        return f"share of rewards {self.threshold_side} {self.threshold:.12g}"

    @property
    def weighting(self) -> str:
        return "weighted equally" if self.weights == "equal" else f"weighted by {self.weights}"

    @property
    def sign(self) -> int:
        """Of two means times this, the greater is the better."""
        return -1 if self.minimize else 1


class Estimate(Struct, frozen=True):
    """An arm's estimated mean over all sites, and its interval. What is not known is null."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


class Gap(Struct, frozen=True):
    """How far an arm is behind the leader, and the interval. Positive is worse."""

    mean: float
    low: float
    high: float


class ComparedOver(Struct, frozen=True):
    """The requests that a gap is about and, when live, the UTC times between which they came."""

    requests: int
    since: str | None = msgspec.field(name="from")
    until: str | None = msgspec.field(name="to")


class SharesAndGaps(Flat, frozen=True, kw_only=True):
    """What a policy adds that draws arms at random. Its intervals are for gaps, not for means."""

    shares: Annotated[dict[str, float], doc("Each arm's chance of being drawn. For split.")]
    gaps: Annotated[dict[str, Gap], doc("For each arm but the leader. For split.")]
    compared_over: Annotated[dict[str, ComparedOver], doc("For each gap. For split.")]
    reopenings: Annotated[int, doc("How often --watch has opened the contest again. For split.")]


class Dates(Struct, frozen=True):
    """The UTC times between which the requests behind a live answer came."""

    since: str | None = msgspec.field(name="from")
    until: str | None = msgspec.field(name="to")


class ArmOnMetric(Struct, frozen=True):
    """One arm on one metric, in that metric's units. What is not known is null."""

    mean: float | None = None
    difference: Annotated[Estimate | None, doc("Its mean less the control's.")] = None
    lift: Annotated[Estimate | None, doc("That over the control's mean: 0.1 is 10% more.")] = None
    requests: Annotated[int | None, doc("Those over which it was compared.")] = None
    beyond_range: Annotated[float, doc("What its mean lacks because values were clipped.")] = 0.0


class MetricAnswer(Struct, frozen=True, kw_only=True):
    """One number for each visitor, and how each arm does on it."""

    role: Literal["decides", "guardrail", "reported"]
    event: Annotated[str, doc("What feeds it. In a log, a column.")]
    combine: Combine
    range: Annotated[list[float], Meta(min_length=2, max_length=2), doc("That of its means.")]
    minimize: bool
    threshold: float | None
    threshold_side: str | None
    window: Annotated[float | None, doc("In seconds, if it is not the reward window.")]
    margin: Annotated[float | None, doc("A guardrail's: the harm that is never shipped.")]
    margin_is_relative: Annotated[bool, doc("Whether that is a share of the control's mean.")]
    arms: dict[str, ArmOnMetric]


class Decision(Flat, frozen=True, kw_only=True):
    """What it takes to launch an arm: its lifts, its guardrails, and where it is not the best."""

    control: Annotated[str | None, doc("The arm that lifts are measured against.")]
    metrics: Annotated[dict[str, MetricAnswer], doc("By name. The first decides.")]
    safe: Annotated[list[str], doc("Arms shown to be within the margin of every guardrail.")]
    harmful: Annotated[dict[str, str], doc("By arm, the guardrail that has stopped it.")]
    exceptions: Annotated[
        dict[str, str], doc("By segment or site, an arm that is shown to beat the leader there.")
    ]
    serving_instead: Annotated[dict[str, str], doc("The exceptions that are served after the end.")]
    exposure: Annotated[float, doc("The share of keys that take part.")]
    layer: Annotated[str | None, doc("Experiments of one layer share no key.")]
    paused: Annotated[bool, doc("Whether everyone gets the control for now.")]


class Answer(Flat, frozen=True, kw_only=True):
    """Which arm is best, in what sense, and how sure that is."""

    best_arm: Annotated[str | None, doc("The leader.")]
    decided: Annotated[bool, doc("Whether the leader is certified.")]
    decided_at: int | None
    held: Annotated[list[str], doc("The reasons why no arm is being dropped or certified now.")]
    error_bound: Annotated[float | None, doc("Bounds the chance of certifying a wrong arm.")]
    tolerance: Annotated[float, doc("An arm this close to the best is good enough.")]
    policy: str
    question: Question
    candidates: Annotated[list[str], doc("Arms that may still be the best.")]
    eliminated: Annotated[dict[str, int], doc("When each other arm left: a slot, or requests.")]
    retired: Annotated[list[str], doc("Arms that are no longer served.")]
    serving: Annotated[str | None, doc("The arm that is served once the experiment has ended.")]
    estimates: Annotated[dict[str, Estimate], doc("By arm, over all sites.")]
    requests: Annotated[int, doc("Requests of all sites that are in the evidence.")]
    requests_to_decision: int | None
    dates: Dates | None
    decision: Decision
    comparison: SharesAndGaps | None = None

    def gaps(self) -> dict[str, Gap]:
        """The policy's own, or else those that the intervals of its means imply."""
        if self.comparison is not None:
            return self.comparison.gaps
        if self.best_arm is None:
            return {}
        gaps, leader = {}, self.estimates[self.best_arm]
        for arm, own in self.estimates.items():
            gap = _difference(own, leader) if self.question.minimize else _difference(leader, own)
            if gap is not None and arm != self.best_arm:
                is_beaten = self.decided and arm not in self.candidates  # By the certificate.
                gaps[arm] = Gap(gap.mean, max(gap.low, 0.0), gap.high) if is_beaten else gap
        return gaps


def _difference(first: Estimate, second: Estimate) -> Gap | None:
    if first.mean is None or first.low is None or first.high is None:
        return None
    if second.mean is None or second.low is None or second.high is None:
        return None
    return Gap(first.mean - second.mean, first.low - second.high, first.high - second.low)


class Basis(Flat, frozen=True, kw_only=True):
    """The kind of rewards that an answer rests on."""

    horizon: Annotated[int, Meta(ge=1)] | None  # None when live.
    certificate_about: Literal["means", "table", "world"] | None  # None if it was not recorded.
    ran_out: bool | None  # None unless each logged reward is used once.
    more_rows_needed: int | None
    counted_whole: bool  # The evidence is all of a finished log, taken in one look.
    sizes_differ: bool
    test: SplitTest | None  # Which of split's two sequential tests it was.

    @property
    def is_sequential(self) -> bool:
        """Whether arms were chosen as time went on, so that there are slots, a seed and regret."""
        return not self.counted_whole


LIVE = Basis(
    horizon=None,
    certificate_about="world",
    ran_out=None,
    more_rows_needed=None,
    counted_whole=False,
    sizes_differ=False,
    test=None,
)


class PastShares(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The arms' standing once a number of requests had been counted."""

    requests: int
    slot: int | None = None
    seconds: float | None = None  # In place of the slot, when live.
    leader: str
    shares: dict[str, float]
    gaps: dict[str, Gap]


class SiteRequests(Struct, frozen=True):
    """What became of the requests that a site served. ``passed_over`` is part of ``uncounted``."""

    served: int
    counted: int
    waiting: int
    uncounted: int
    passed_over: int


class Coverage(Flat, frozen=True, kw_only=True):
    """Which requests a ``SharesAndGaps`` is about, over time and by site.

    Private sites tell only how many they served, and then all the other counts are None.
    """

    share_history: list[PastShares]
    served_requests: int | None = None
    uncounted_requests: int | None = None
    waiting_requests: int | None = None
    site_requests: dict[str, SiteRequests] | None = None
    site_means: dict[str, dict[str, float | None]] | None = None
