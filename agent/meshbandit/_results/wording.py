"""An answer in words and as a table, the same on the terminal, the report and the status page.

briefing.py makes of these words what a person needs who decides on a launch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from meshbandit._base import counted, listing, number
from meshbandit._config import DEFAULT_EXPERIMENT, REWARD
from meshbandit._mesh.messages import EventCounts
from meshbandit._results.answer import (
    LIVE,
    Answer,
    ArmOnMetric,
    Basis,
    ComparedOver,
    Coverage,
    Estimate,
    Gap,
    MetricAnswer,
)
from meshbandit._results.counts import ArmCounts

ArmState = Literal["leader", "candidate", "out"]


class Analysis(NamedTuple):
    """The words for one way of looking at the rewards."""

    unit: str  # What is counted.
    pulls: str  # The heading of their number by arm.
    certified: str  # What stands before their number at the certificate.
    ran_out: str  # That the log ended before a decision, where that is news.
    intervals: str  # What the gaps' intervals promise.


_SEQUENTIAL = Analysis(
    unit="request",
    pulls="pulls",
    certified="after",
    ran_out="The log ran out.",
    intervals="An interval clears 0 when the test rules its arm out. For any one pair of arms, each"
    " end is wrong with chance at most {bound:.2g}, however often you look.",
)
_WHOLE_LOG = Analysis(
    unit="visitor",
    pulls="visitors",
    certified="on the whole log of",
    ran_out="",
    intervals="The means are the log's own. The intervals hold for all pairs of arms at once,"
    " except with chance {bound:.2g}.",
)
_STEADY = _SEQUENTIAL._replace(
    intervals="For any one pair of arms, each end is wrong with chance at most {bound:.2g}, however"
    " often you look, unless a wrong certificate has raised it to 0. An arm can be ruled out before"
    " its interval clears 0."
)
TESTS = {
    "steady": "the test for steady means, which needs one arm to be best throughout",
    "drift": "the test that allows for drift",
}
_CUT_SHORT = {"failed": "The run failed.", "interrupted": "The run was interrupted."}
_UNEVEN = (
    "The arms' numbers of visitors differ beyond chance. If the split was meant to be even, rows"
    " may be missing, which would bias this answer."
)


def interval(ends: Estimate | Gap | None) -> str:
    """Empty where there is none.

    >>> interval(Gap(0.5, 0.25, 0.75)), interval(Estimate(0.5))
    ('0.25 to 0.75', '')
    """
    if ends is None or ends.low is None or ends.high is None:
        return ""
    return f"{number(ends.low)} to {number(ends.high)}"


def count_cells(rewards: Mapping[str, ArmCounts]) -> dict[str, dict[str, str]]:
    """By arm and heading: the choices, and whatever befell any arm's that could bias the answer.

    A visitor who did not buy has the default reward, and is not among those.
    """
    counts = {
        arm: {
            "served": each.served,
            "left out": each.missing - (each.defaulted or 0),
            "untracked": each.untracked,
            "clipped": each.clipped,
            "refused": each.refused,
        }
        for arm, each in rewards.items()
    }
    shown = {"served"} | {kind for each in counts.values() for kind in each if each[kind]}
    return {
        arm: {kind: f"{count:,}" for kind, count in each.items() if kind in shown}
        for arm, each in counts.items()
    }


@dataclass(frozen=True)
class Wording:
    """Words an answer. A status has only that, and a stored result knows the rest as well."""

    answer: Answer
    basis: Basis = LIVE
    coverage: Coverage | None = None
    status: str = "running"
    policy_title: str = "this policy"
    sites: int | None = None  # All that have taken part.
    remaining_sites: int | None = None  # Those of the last epoch.
    experiment: str = DEFAULT_EXPERIMENT
    warnings: Sequence[str] = ()
    odd_contexts: Mapping[str, int] = field(default_factory=dict)
    events: Mapping[str, EventCounts] = field(default_factory=dict)
    unmatched_events: Mapping[str, int] = field(default_factory=dict)  # Only a status has them.

    @cached_property
    def metrics(self) -> dict[str, MetricAnswer]:
        """The first decides. A stored result may name none, and then has only its reward."""
        answer, question = self.answer, self.answer.question
        return answer.decision.metrics or {
            REWARD: MetricAnswer(
                role="decides",
                event=REWARD,
                combine="first",
                range=question.range,
                minimize=question.minimize,
                threshold=question.threshold,
                threshold_side=question.threshold_side,
                window=None,
                margin=None,
                margin_is_relative=False,
                arms={arm: ArmOnMetric(each.mean) for arm, each in answer.estimates.items()},
            )
        }

    @property
    def is_for_a_launch(self) -> bool:
        """Whether it is of a served experiment or a whole log, and not of a played table."""
        return self.basis.horizon is None or self.basis.counted_whole

    @property
    def guardrails(self) -> list[str]:
        return [name for name, metric in self.metrics.items() if metric.role == "guardrail"]

    @property
    def analysis(self) -> Analysis:
        if self.basis.test == "steady":
            return _STEADY
        return _SEQUENTIAL if self.basis.is_sequential else _WHOLE_LOG

    @property
    def clock(self) -> str | None:
        """The unit of the times at which arms left. None if all were judged at once."""
        if not self.basis.is_sequential:
            return None
        return "request" if self.outlasts_epochs else "slot"

    @property
    def outlasts_epochs(self) -> bool:
        """Live evidence from drawn arms is kept when the mesh changes. Any other starts over."""
        return self.answer.comparison is not None and self.basis.horizon is None

    def headline(self) -> str:
        answer, arm = self.answer, self.answer.best_arm
        if arm is None:
            return "No answer yet"
        if arm in self.unmeasured:
            return "Undecided: too few requests"
        if not answer.decided:
            return f"Undecided: {arm} leads"
        return self._claim(" in the table" if self.basis.certificate_about == "table" else "")

    def verdict(self) -> str:
        """A paragraph that can stand alone."""
        sentences = [_CUT_SHORT.get(self.status, "")]
        if self.answer.best_arm is None:
            sentences.append("There is no answer yet: no arm has an estimate.")
        elif self.answer.decided:
            sentences.append(self.certificate())
        else:
            sentences += [self.analysis.ran_out if self.basis.ran_out else "", self._undecided()]
        if self.basis.test and self.answer.best_arm is not None:
            sentences.append(f"This is by {TESTS[self.basis.test]}.")
        if not self.answer.decided:
            sentences += [f"Held: {reason}." for reason in self.answer.held]
        return " ".join(filter(None, (*sentences, self.uneven_sizes())))

    def certificate(self) -> str:
        """What exactly a decided answer claims."""
        claim = f"{self._claim()} ({self._scope()})."
        return " ".join(filter(None, (claim, self._certified(), self._subject())))

    def uneven_sizes(self) -> str:
        return _UNEVEN if self.basis.sizes_differ else ""

    def notes(self) -> list[str]:
        """What to read beside the verdict, a paragraph each."""
        if self.answer.comparison is None:
            return []
        return list(filter(None, (self.requests_note(), self._too_few(), self._losses())))

    def intervals_note(self) -> str:
        """What the intervals of the gaps promise. Empty if there are none."""
        comparison, bound = self.answer.comparison, self.answer.error_bound
        if comparison is None or not comparison.gaps or bound is None:
            return ""
        if self.basis.is_sequential and not comparison.compared_over:
            # Gaps that do not say which requests they are about have wider intervals.
            return (
                "The intervals hold for all pairs of arms at once, so a dropped arm's can"
                " include 0."
            )
        return self.analysis.intervals.format(bound=bound)

    def ranking(self) -> list[str]:
        """The leader, then the other arms by their means. A dropped arm's may be the best."""
        answer = self.answer

        def rank(arm: str) -> tuple[bool, bool, float]:
            mean = answer.estimates[arm].mean
            return arm != answer.best_arm, mean is None, -answer.question.sign * (mean or 0)

        return sorted(answer.estimates, key=rank)

    def state(self, arm: str) -> ArmState:
        if arm == self.answer.best_arm:
            return "leader"
        return "candidate" if arm in self.answer.candidates else "out"

    def remark(self, arm: str) -> str:
        """Why an arm is not served, if that is not for its mean."""
        if arm in self.answer.decision.harmful:
            return "harmful: stopped" if self.basis.is_sequential else "harmful"
        return "retired" if arm in self.answer.retired else ""

    def estimate(self, arm: str) -> Estimate:
        """As it may be shown."""
        return Estimate() if arm in self.unmeasured else self.answer.estimates[arm]

    def cells(self, arm: str) -> dict[str, str]:
        """An arm's row in the table of arms, by heading."""
        estimate, comparison = self.estimate(arm), self.answer.comparison
        if comparison is None:
            return {"mean": number(estimate.mean), "interval": interval(estimate)}
        gap = comparison.gaps.get(arm)
        return {
            "mean": number(estimate.mean),
            "behind by": "" if gap is None or arm in self.unmeasured else number(gap.mean),
            "interval": interval(gap),
            "share": f"{comparison.shares.get(arm, 0):.1%}",
        }

    @cached_property
    def unmeasured(self) -> list[str]:
        """The candidates whose estimates say nothing yet, and so are not shown.

        An estimate from drawn arms divides each reward by its arm's share. After a few requests it
        can be anywhere, and the interval of its gap is then wider than the range of the rewards.
        """
        answer, (low, high) = self.answer, self.answer.question.range
        gaps = answer.comparison.gaps if answer.comparison else {}
        if answer.decided or not gaps or not self.basis.is_sequential:
            return []
        vague = {arm for arm, gap in gaps.items() if gap.high - gap.low > high - low}
        rivals = [arm for arm in answer.candidates if arm in vague]
        return answer.candidates if len(rivals) == len(gaps) else rivals

    def _claim(self, where: str = "") -> str:
        answer = self.answer
        if len(answer.candidates) > 1:
            return f"{answer.best_arm} is within {number(answer.tolerance)} of the best arm{where}"
        return f"The best arm{where} is {answer.best_arm}"

    def _undecided(self) -> str:
        answer, arm = self.answer, self.answer.best_arm
        assert arm is not None
        if arm in self.unmeasured:
            return "Undecided: too few requests have been counted to compare the arms."
        standing = f"Undecided: {arm} leads ({self._scope()}), but is not certified"
        if answer.comparison is None and answer.estimates[arm].low is None:
            return f"{standing}; {self.policy_title} certifies nothing."
        rivals = [each for each in answer.candidates if each != arm]
        return f"{standing}; not yet ruled out: {listing(rivals, 8)}." if rivals else f"{standing}."

    def _scope(self) -> str:
        """In what sense an arm is best."""
        answer, question = self.answer, self.answer.question
        sites = "the mesh's sites" if self.sites is None else counted(self.sites, "site")
        if self.outlasts_epochs:
            sites = f"the requests {'compared' if answer.decided else 'counted'} at {sites}"
        elif self.remaining_sites is not None and self.remaining_sites != self.sites:
            sites = f"the {counted(self.remaining_sites, 'remaining site')}"
        extreme = "lowest" if question.minimize else "highest"
        goal = next(iter(self.metrics))
        measure = question.measure
        if goal != REWARD:
            measure = f"mean {goal}" if question.threshold is None else f"{measure} in {goal}"
        scope = f"{extreme} {measure} over {sites}, sites {question.weighting}"
        if answer.decision.harmful:
            scope += f", without the harmful {listing(answer.decision.harmful, 4)}"
        if answer.retired:
            scope += f", without the retired {listing(answer.retired, 4)}"
        return scope

    def _certified(self) -> str:
        answer, analysis, bound = self.answer, self.analysis, self.answer.error_bound
        when = f"at slot {answer.decided_at:,}"
        if answer.comparison is not None and answer.requests_to_decision is not None:
            when = f"{analysis.certified} {counted(answer.requests_to_decision, analysis.unit)}"
        chance = (
            "but these settings come with no bound on the chance of error"
            if bound is None or bound >= 1
            else f"and such a run certifies a wrong arm with chance at most {bound:.2g}"
        )
        return f"It was certified {when}, {chance}."

    def _subject(self) -> str:
        """What a certificate from live or logged rewards speaks of. Any other needs no remark."""
        comparison = self.answer.comparison
        if self.outlasts_epochs and comparison and comparison.compared_over:
            spans: dict[ComparedOver, list[str]] = {}
            for arm, span in comparison.compared_over.items():
                spans.setdefault(span, []).append(arm)
            parts = (f"{listing(arms, 4)} over {_span(span)}" for span, arms in spans.items())
            return f"It was compared with {listing(parts, 4)}, and holds for no other requests."
        if self.basis.certificate_about == "table":
            return (
                "The certificate is about the table: its rows were drawn again and again, so it"
                " says which arm is best in those rows, and not in the world that they came from."
            )
        if self.basis.ran_out is not None:
            return (
                "No row was used twice, so the certificate is about the world that the rows came"
                " from."
            )
        return ""

    def requests_note(self) -> str:
        """How many of the requests are in the evidence."""
        answer, coverage = self.answer, self.coverage or Coverage(share_history=[])
        words = f"{counted(answer.requests, self.analysis.unit)} counted"
        if coverage.served_requests is not None:
            words += f", of {coverage.served_requests:,} served"
        if coverage.waiting_requests:
            words += f", {coverage.waiting_requests:,} more in periods that were still open"
        if coverage.uncounted_requests:
            words += f", {coverage.uncounted_requests:,} served but left out"
        if answer.comparison and (times := answer.comparison.reopenings):
            words += f". A winner was overtaken {counted(times, 'time')}, and testing began anew"
        return f"{words}."

    def _too_few(self) -> str:
        arms = self.unmeasured
        if not arms or self.answer.best_arm in (None, *arms):  # Then the verdict says so.
            return ""
        return f"Too few requests have been counted to give a mean for {listing(arms, 8)}."

    def _losses(self) -> str:
        """The sites at which another arm did better than the leader, by their own means."""
        answer, leader, losses = self.answer, self.answer.best_arm, []
        for site, means in ((self.coverage and self.coverage.site_means) or {}).items():
            known = {
                arm: answer.question.sign * mean
                for arm, mean in means.items()
                if mean is not None and not self.remark(arm)
            }
            if f"site={site}" in answer.decision.exceptions:  # That one is certified.
                continue
            if leader in known and (lead := max(known.values()) - known[leader]) > 0:
                favourite = max(known, key=known.__getitem__)
                losses.append((lead, f"{site} ({favourite}, by {lead:.2g})"))
        if not losses:
            return ""
        sites = listing((words for _, words in sorted(losses, reverse=True)), 6)
        return f"By their own means, which are not certified, another arm beat {leader} at {sites}."


def _span(span: ComparedOver) -> str:
    """Some requests, and when they came.

    >>> _span(ComparedOver(5, "2027-01-04T09:00:00Z", "2027-01-11T09:10:00Z"))
    '5 requests from 2027-01-04 09:00:00 to 2027-01-11 09:10:00 UTC'
    """
    requests = counted(span.requests, "request")
    if span.since is None or span.until is None:
        return requests
    first, last = (date.replace("T", " ").removesuffix("Z") for date in (span.since, span.until))
    return f"{requests} from {first} to {last} UTC"
