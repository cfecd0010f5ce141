"""Whether a log is large enough to say anything about the world that it was drawn from.

A run that draws a log's rows again and again can certify any difference between the log's own
means, however small the log. So the log is also put to an ordinary test of significance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import hypot
from statistics import NormalDist
from typing import Literal

import numpy as np
from msgspec.structs import replace

from meshbandit._base import Hold
from meshbandit._config import Launch, PolicySettings
from meshbandit._inputs.tables import narrower_range
from meshbandit._mesh.messages import Estimates, Findings
from meshbandit._serving import is_once
from meshbandit._stats import Floats, Integers
from meshbandit_coordinator._scenario.problem import Problem

SIGNIFICANCE = 0.01
_PRICE_OF_PEEKING = 2.5  # A test that may stop at any time needs about this many times the rows.
_LEAST_GROWTH = 1.2
_TIED = 1e9  # A log would have to grow by more than this only for a gap that is rounding error.


@dataclass(frozen=True, eq=False)
class LogSize:
    """What the test needs of a log. Rewards are in [0, 1]."""

    arms: Sequence[str]
    means: Floats  # The arms' global ones.
    sizes: Integers  # By site and arm.
    variances: Floats | None  # By site and arm. Where unknown, the largest possible is taken.
    relative_weights: Floats | None  # The sites' weights, if they are not equal.
    launch: Launch | None = None

    @classmethod
    def of(cls, problem: Problem) -> "LogSize | None":
        """None unless the scenario itself names a log or counts."""
        table, relative_weights = problem.table, problem.weights.relative_weights
        if table is None or not problem.is_logged:
            return None
        means, sizes = problem.global_means, table.sizes
        return cls(table.arms, means, sizes, table.variances, relative_weights, problem.launch)

    def leader(self, harmful: Sequence[int] = ()) -> int:
        means = self.means.copy()
        means[list(harmful)] = -np.inf
        return int(means.argmax())

    def closest_rival(self, tolerance: float, harmful: Sequence[int] = ()) -> tuple[int, float]:
        """The arm that is hardest to tell from the best, and by what factor the log must grow."""
        means, sizes = self.means, self.sizes
        variances = np.broadcast_to(means * (1 - means), sizes.shape)
        if self.variances is not None:
            unbiased = self.variances * sizes / np.maximum(sizes - 1, 1)
            variances = np.where(sizes > 1, unbiased, variances)
        weights = np.ones(len(sizes)) if self.relative_weights is None else self.relative_weights
        by_row = (weights / weights.sum())[:, None] ** 2 / sizes
        # The second term allows for rare rewards that a small log has not shown at all.
        errors = (variances * by_row).sum(axis=0) + 2 * by_row.sum(axis=0) ** 2
        leader, level = self.leader(harmful), SIGNIFICANCE / (len(means) * (len(means) - 1))
        leads = np.maximum(means[leader] - means + tolerance, 1e-100)
        growth = NormalDist().inv_cdf(level) ** 2 * (errors + errors[leader]) / leads**2
        growth[[leader, *harmful]] = 0
        return int(growth.argmax()), float(growth.max())

    def doubts(self, tolerance: float) -> list[str]:
        """A warning, unless the best arm is significantly ahead of every other."""
        rival, growth = self.closest_rival(tolerance)
        if growth <= 1:
            return []
        leader = self.arms[self.leader()]
        more = (
            f"At this gap, that takes about {_roughly(self.sizes.sum() * (growth - 1)):,}"
            " more samples"
            if growth < _TIED
            else "They are tied in it"
        )
        return [
            f"the log is too small to tell {leader} from {self.arms[rival]}"
            " in the world: their difference may well be chance, and a certificate holds only for"
            f" the table. {more}. With --replay once, a run claims no more than the log shows"
        ]

    def more_rows_needed(
        self,
        view: Estimates | None,
        findings: Findings | None,
        policy: PolicySettings,
        *,
        is_whole: bool,
    ) -> int | None:
        """For a run that used up this log. None if the best arms are tied in it.

        The run's intervals would narrow with the root of the number of rows. The first ones are
        cut off by the range, or there are none, so the test of significance gives a floor.
        """
        rival, growth = self.closest_rival(policy.tolerance, harmful_in(view))
        if growth >= _TIED:
            return None
        leader = self.leader(harmful_in(view))
        lead = self.means[leader] - self.means[rival] + policy.tolerance
        by_intervals = (_half_width(view, findings, (leader, rival), policy) / lead) ** 2
        by_test = 0.0 if is_whole else _PRICE_OF_PEEKING * growth  # One look costs nothing extra.
        growth = max(by_intervals, by_test, _LEAST_GROWTH, *self._to_settle_guardrails(view))
        return _roughly(self.sizes.sum() * (growth - 1))

    def _to_settle_guardrails(self, view: Estimates | None) -> Iterator[float]:
        """For each arm that one holds back, the growth at which it is shown safe or harmful."""
        if view is None or view.launch is None or self.launch is None:
            return
        for hold in view.holds:
            if hold.cause == "unproven" and hold.arm is not None:
                guardrail = self.launch.metrics[hold.metric]
                now = view.launch.contrasts[hold.metric][hold.arm]
                for growth in np.geomspace(1, _TIED, 400).tolist():
                    then = replace(
                        now, below=now.below / growth**0.5, above=now.above / growth**0.5
                    )
                    if then.is_within(guardrail) or then.is_harmful(guardrail):
                        yield growth
                        break


def harmful_in(view: Estimates | None) -> list[int]:
    return [*view.launch.harmful] if view and view.launch else []


def _half_width(
    view: Estimates | None, findings: Findings | None, pair: Sequence[int], policy: PolicySettings
) -> float:
    """Of a run's interval for the difference between two arms, or 0 if it has none."""
    if findings is not None:
        gaps = [gap for arm, gap in findings.standing.gaps.items() if arm in pair]
        return max((high - low for _, low, high in gaps), default=0.0) / 2
    if view is None or view.low is None or view.high is None:
        return 0.0
    widths = [view.high[arm] - view.low[arm] for arm in pair]
    # With that goal the difference itself is tested, so the two errors add as independent ones do.
    return (hypot(*widths) if policy.goal == "decide" else sum(widths)) / 2


def certificate_about(
    problem: Problem, *, has_files_at_sites: bool = False
) -> Literal["means", "table", "world"]:
    """What a certificate speaks of: means that were given, a log's own rows, or their source."""
    if problem.table is not None and not problem.is_logged:
        return "means"
    is_logged = problem.is_logged or has_files_at_sites
    return "table" if is_logged and not is_once(problem.draw) else "world"


def doubts_about_log(problem: Problem) -> list[str]:
    """The warning that a scenario's own log is too small, if it is, and is drawn from again."""
    log = LogSize.of(problem) if certificate_about(problem) == "table" else None
    return log.doubts(min(each.tolerance for each in problem.policies.values())) if log else []


def against_whole_log(view: Estimates, means: Floats, tolerance: float) -> Estimates:
    """A run that has read a part of a log certifies no arm that trails in all of it."""
    best = int(means.argmax())
    if view.decided_at is None or means[view.leader] + tolerance >= means[best]:
        return view
    return view.disputed(Hold("unread", view.leader, best))


def wide_range_in_words(problem: Problem) -> list[str]:
    """A warning, if nearly all of a log's values would fit into a much narrower range."""
    table, scale = problem.table, problem.scale
    if table is None or table.trials is not None or scale.threshold is not None:
        return []
    if not (narrow := narrower_range(scale, scale.from_unit(table.values))):
        return []
    return [
        f"a wide range costs visitors. This one is {scale}, but over 99% of the values lie within"
        f" {narrow}. You can narrow it and give --clip: the answer is held if what is clipped"
        " would change it"
    ]


def ran_out_in_words(cause: str | None, more_rows: int | None) -> str:
    """With no cause, the whole log was counted."""
    start = "the log is too small to decide" if cause is None else f"the log ran out{cause}"
    if more_rows is None:
        return f"{start}. Nothing in it says how many more samples a certificate needs"
    return (
        f"{start}. If the gaps stay as they are, a certificate needs about"
        f" {more_rows:,} more samples; if the best arms are equal, no number will do"
    )


def _roughly(count: float) -> int:
    return max(1, round(float(f"{count:.2g}")))
