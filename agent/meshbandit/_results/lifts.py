"""Each metric as a table of arms: their lifts, the intervals, and where a picture draws those."""

from dataclasses import dataclass
from functools import cached_property
from math import floor, log10
from typing import Literal

from msgspec import Struct

from meshbandit._base import number, time_text
from meshbandit._results.answer import ArmOnMetric, Estimate, MetricAnswer
from meshbandit._results.wording import Wording

Tone = Literal["good", "bad", "unclear", "safe", "stopped", "plain"]

_MOST_ARMS = 30
_ROUNDING = 1e-9  # Of a range.
_ROLES = {"decides": "decides", "guardrail": "guardrail", "reported": "also measured"}


class Change(Struct, frozen=True):
    """A lift or a difference, and its interval."""

    estimate: str = ""
    interval: str = ""


class Bar(Struct, frozen=True):
    """Places on an axis from 0 to 1, whose middle stands for no change.

    An interval that goes on beyond the axis has an end at 0 or 1.
    """

    low: float
    mean: float
    high: float


class LiftRow(Struct, frozen=True, kw_only=True):
    """One arm on one metric. ``change`` is what the bar draws, and ``also`` its other form."""

    arm: str
    mean: str
    change: Change
    also: Change
    bar: Bar | None
    state: str
    tone: Tone


class LiftTable(Struct, frozen=True, kw_only=True):
    """One metric. ``margin`` is a guardrail's place on the axis."""

    metric: str
    about: str
    heading: str  # That of the rows' changes. Empty if none has one.
    also_heading: str
    rows: list[LiftRow]
    ends: list[str]  # The labels of the axis, if there is one.
    sides: tuple[str, str]  # What its two halves mean.
    margin: float | None


def percent(share: float, sign: str = "", digits: int = 2) -> str:
    """With ``digits`` significant digits below 10%, and at least three from there on.

    >>> percent(0.1023, "+"), percent(-2.5, "+"), percent(0.000123), percent(0.02), percent(0)
    ('+10.2%', '-250%', '0.012%', '2%', '0%')
    """
    size = abs(100 * share)
    text = f"{size:,.0f}" if size >= 100 else f"{size:.{3 if size >= 10 else digits}g}"
    return f"{'-' if share < 0 else sign if share else ''}{text}%"


@dataclass(frozen=True)
class Lifts:
    """Words one metric. With no control, arms are held against the leader, in its units."""

    wording: Wording
    name: str

    @cached_property
    def metric(self) -> MetricAnswer:
        return self.wording.metrics[self.name]

    @property
    def title(self) -> str:
        """For a sentence, which must not let a share pass for the mean."""
        metric = self.metric
        if metric.threshold is None:
            return self.name
        return f"the share with {self.name} {metric.threshold_side} {metric.threshold:.12g}"

    @cached_property
    def arms(self) -> dict[str, ArmOnMetric]:
        """As they may be shown: an arm whose figures say nothing yet has none."""
        wording, answer = self.wording, self.wording.answer
        if answer.decision.control is None and self.metric.role == "decides":
            behind, sign = answer.gaps(), -answer.question.sign
            return {
                arm: ArmOnMetric(
                    wording.estimate(arm).mean,
                    None
                    if arm in wording.unmeasured or (gap := behind.get(arm)) is None
                    else Estimate(sign * gap.mean, *sorted((sign * gap.low, sign * gap.high))),
                )
                for arm in answer.estimates
            }
        own = {arm: self.metric.arms.get(arm, ArmOnMetric()) for arm in answer.estimates}
        vague = {arm for arm, each in own.items() if self._is_vague(each.difference)}
        if vague and all(arm in vague for arm, each in own.items() if each.difference):
            vague = set(own)
        elif answer.decision.control is None:
            vague = set(wording.unmeasured)
        return own | dict.fromkeys(vague, ArmOnMetric())

    @cached_property
    def is_idle(self) -> bool:
        """Whether every mean is that of visitors with no event, as it is if that is misspelt."""
        metric, (low, high), idle = self.metric, self.metric.range, 0.0
        if metric.threshold is not None:
            is_low_side = metric.threshold_side == "at or below"
            idle = float(metric.threshold >= 0 if is_low_side else metric.threshold <= 0)
        means = [each.mean for each in self.arms.values() if each.mean is not None]
        return bool(means) and all(abs(mean - idle) <= _ROUNDING * (high - low) for mean in means)

    def table(self) -> LiftTable:
        shown = {arm: self.arms[arm] for arm in shown_arms(self.wording)}
        compared = [each for each in shown.values() if each.difference]
        have_lifts = bool(compared) and all(_ends(each.lift) for each in compared)
        is_relative = have_lifts and not self._is_in_units
        margin = self._signed_margin() if is_relative == self.metric.margin_is_relative else None
        drawn = {
            arm: _ends(own.lift if is_relative else own.difference) for arm, own in shown.items()
        }
        reach = self._reach({arm: ends for arm, ends in drawn.items() if ends}, abs(margin or 0))
        left, right = ("better", "worse") if self.metric.minimize else ("worse", "better")
        end = percent(reach) if is_relative else f"{number(self._factor * reach)}{self._unit}"
        other = "difference" if is_relative else "lift"
        rows = [self._row(arm, reach, is_relative=is_relative) for arm in shown]
        heading = "lift" if is_relative else "difference"
        has_control = self.wording.answer.decision.control is not None
        return LiftTable(
            metric=self.name,
            about=self._about(),
            heading="" if not compared else heading if has_control else "against the leader",
            also_heading=other if any(row.also.estimate for row in rows) else "",
            rows=rows,
            ends=[f"{left}, -{end}", f"+{end}, {right}"] if compared else [],
            sides=(left, right),
            margin=_place(margin, reach) if margin and compared else None,
        )

    def effect(self, arm: str) -> str:
        """For a sentence: an arm's lift, or its difference as in the table. It may have neither."""
        own = self.arms[arm]
        change = self._change(own, is_relative=bool(_ends(own.lift)) and not self._is_in_units)
        return change.estimate and f"{change.estimate} ({change.interval})"

    def tone(self, arm: str) -> Tone:
        """Good or bad once the interval is clear of 0."""
        ends = _ends(self.arms[arm].difference)
        if ends is None:
            return "plain"
        low, _, high = ends
        if low <= 0 <= high:
            return "unclear"
        return "good" if (high < 0) == self.metric.minimize else "bad"

    def amount(self, value: float | None) -> str:
        """A mean. That of a yes or a no is a rate."""
        return percent(value, digits=3) if self._is_rate and value is not None else number(value)

    def margin(self) -> str:
        margin = self.metric.margin or 0.0
        if self.metric.margin_is_relative:
            return f"{percent(margin)} of the control's mean"
        return f"{self._factor * margin:g}{self._unit}"

    @property
    def _is_rate(self) -> bool:
        return self.metric.combine == "any" or self.metric.threshold is not None

    @property
    def _factor(self) -> int:
        return 100 if self._is_rate else 1

    @property
    def _unit(self) -> str:
        """That of a difference. One of two rates is in percentage points."""
        return " points" if self._is_rate else ""

    @property
    def _is_in_units(self) -> bool:
        """A guardrail is shown in the terms of its margin."""
        return self.metric.margin is not None and not self.metric.margin_is_relative

    def _is_vague(self, difference: Estimate | None) -> bool:
        """As ``Wording.unmeasured``: the interval is wider than the range, and has 0 in it."""
        ends, (least, most) = _ends(difference), self.metric.range
        if ends is None or not self.wording.basis.is_sequential:
            return False
        return ends[0] < 0 < ends[2] and ends[2] - ends[0] > most - least

    def _reach(self, drawn: dict[str, tuple[float, float, float]], margin: float) -> float:
        """Half of the axis. It holds every estimate, but a long tail must not squeeze the rest."""
        harmful = self.wording.answer.decision.harmful
        kept = [ends for arm, ends in drawn.items() if harmful.get(arm, self.name) == self.name]
        kept = kept or [*drawn.values()]
        far = max((max(-low, high) for low, _, high in kept), default=0)
        near = max(
            (max(abs(mean), min(abs(low), abs(high))) for low, mean, high in kept), default=0
        )
        estimates = (abs(mean) for _, mean, _ in drawn.values())
        return float(f"{1.1 * max(min(far, 2.5 * near), margin, *estimates):.2g}") or 1.0

    def _signed_margin(self) -> float | None:
        margin = self.metric.margin
        return margin if margin is None or self.metric.minimize else -margin

    def _about(self) -> str:
        metric, parts = self.metric, [_ROLES[self.metric.role]]
        if metric.margin is not None:
            parts = [f"guardrail with a margin of {self.margin()}"]
        if metric.threshold is not None:
            parts.append(f"share {metric.threshold_side} {metric.threshold:.12g}")
        parts.append("lower is better" if metric.minimize else "higher is better")
        if metric.window is not None:
            parts.append(f"within {time_text(metric.window)}")
        return ", ".join(parts)

    def _row(self, arm: str, reach: float, *, is_relative: bool) -> LiftRow:
        own, (state, tone) = self.arms[arm], self._state(arm)
        ends = _ends(own.lift if is_relative else own.difference)
        return LiftRow(
            arm=arm,
            mean=self.amount(own.mean),
            change=self._change(own, is_relative=is_relative),
            also=self._change(own, is_relative=not is_relative),
            bar=Bar(*(_place(each, reach) for each in ends)) if ends else None,
            state=state,
            tone=tone,
        )

    def _change(self, own: ArmOnMetric, *, is_relative: bool) -> Change:
        ends = _ends(own.lift if is_relative else own.difference)
        if ends is None:
            return Change()
        if is_relative:
            low, mean, high = (percent(each, "+") for each in ends)
            return Change(mean, f"{low} to {high}")
        # All three have the decimals that give the largest three digits.
        decimals = max(0, 2 - floor(log10(self._factor * max(map(abs, ends)) or 1)))
        low, mean, high = (
            f"{self._factor * each:+,.{decimals}f}" if each else "0" for each in ends
        )
        return Change(f"{mean}{self._unit}", f"{low} to {high}")

    def _state(self, arm: str) -> tuple[str, Tone]:
        answer, role, tone = self.wording.answer, self.metric.role, self.tone(arm)
        decision = answer.decision
        if decision.harmful.get(arm) == self.name:
            return self.wording.remark(arm), "bad"
        if arm in decision.harmful:
            return (
                "harmful on another" if role == "guardrail" else self.wording.remark(arm)
            ), "stopped"
        if role == "decides":
            has_won = answer.decided and arm == answer.best_arm
            return self._standing(arm), "good" if has_won and tone == "plain" else tone
        if arm == decision.control:
            return "control", "plain"
        if role == "reported":
            words = {"good": "better", "bad": "worse", "unclear": "no clear change", "plain": ""}
            return words[tone], tone
        if arm in decision.safe:
            safe: Tone = "good" if tone == "good" else "safe"  # It may be a little worse.
            return ("safe, but no events", "unclear") if self.is_idle else ("safe", safe)
        # An answer says only whether an arm is safe on all guardrails.
        several = " on all" if len(self.wording.guardrails) > 1 else ""
        return self.wording.remark(arm) or f"not yet shown{several}", "unclear"

    def _standing(self, arm: str) -> str:
        wording, answer = self.wording, self.wording.answer
        if arm == answer.best_arm and arm not in wording.unmeasured:
            standing = "winner" if answer.decided else "leads"
        elif arm not in answer.candidates:
            standing = wording.remark(arm) or "ruled out"
        else:
            standing = "within the tolerance" if answer.decided else "still in"
        return f"control, {standing}" if arm == answer.decision.control else standing


def shown_arms(wording: Wording) -> list[str]:
    """The control first. The others keep their order while a page that refreshes could jump."""
    answer, ranking = wording.answer, wording.ranking()
    arms = sorted(ranking, key=lambda arm: arm != answer.decision.control)[:_MOST_ARMS]
    if wording.status == "running" and not answer.decided:
        places = {arm: place for place, arm in enumerate(answer.estimates)}
        arms.sort(key=lambda arm: (arm != answer.decision.control, places[arm]))
    return arms


def _ends(estimate: Estimate | None) -> tuple[float, float, float] | None:
    """The low end, the estimate and the high end, if all are known."""
    if estimate is None or estimate.low is None or estimate.mean is None or estimate.high is None:
        return None
    return estimate.low, estimate.mean, estimate.high


def _place(value: float, reach: float) -> float:
    return round(min(max(0.5 + value / reach / 2, 0), 1), 4)
