"""A result for the person who decides: ship an arm, keep the control or wait, and why.

The terminal, the report and the status page only lay a ``Briefing`` out.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from importlib.resources import files
from typing import Literal

from msgspec import Struct

from meshbandit._base import counted, listing, number, quoted
from meshbandit._config import DEFAULT_EXPERIMENT, REWARD
from meshbandit._results.answer import Dates
from meshbandit._results.lifts import Lifts, LiftTable, percent, shown_arms
from meshbandit._results.wording import Wording

Action = Literal["ship", "keep", "wait"]

_NOTABLY_LATE = 0.05  # Of an event's occurrences.
_NOTABLY_CLIPPED = 0.02  # Of a mean.
# Left open in a name, one of these marks would turn the rest of its sentence around.
_DIRECTIONS = re.compile(r"[\u202a-\u202c\u2066-\u2069]")


class Exceptions(Struct, frozen=True):
    """Where another arm beats the leader, and how to serve it there. Each part may be empty."""

    places: list[str]
    advice: str
    command: str


class Briefing(Struct, frozen=True, kw_only=True):
    """An answer in English, in the order of reading. Its wording may change with any release."""

    title: str
    action: Action
    verdict: str
    period: str
    reasons: list[str]
    serving: str
    cautions: list[str]
    warnings: list[str]  # Those of the status or the result that the reasons do not give.
    metrics: list[LiftTable]
    exceptions: Exceptions
    promise: str
    small_print: list[str]


def briefing_of(wording: Wording) -> Briefing:
    """For a served experiment or a whole log."""
    lifts = {name: Lifts(wording, name) for name in wording.metrics}
    action, verdict = verdict_of(wording)
    tables = [each.table() for each in lifts.values()]
    tables = tables if any(row.mean or row.bar for table in tables for row in table.rows) else []
    told = tuple(f"{arm} is harmful on" for arm in wording.answer.decision.harmful)
    return Briefing(
        title=_title(wording),
        action=action,
        verdict=_DIRECTIONS.sub("", verdict),
        period=_period(wording),
        reasons=_sentences(_reasons(wording, lifts)),
        serving=_DIRECTIONS.sub("", _serving(wording)),
        cautions=_sentences(_cautions(wording, lifts)),
        warnings=_sentences(f"{text}." for text in wording.warnings if not text.startswith(told)),
        metrics=tables,
        exceptions=_exceptions(wording, next(iter(lifts.values())).title),
        promise=_promise(wording) if any(table.heading for table in tables) else "",
        small_print=_sentences(_small_print(wording, has_tables=bool(tables))),
    )


def briefing_style() -> str:
    """The style sheet that both pages use for it."""
    return files(__package__).joinpath("briefing.css").read_text("utf-8")


def verdict_of(wording: Wording) -> tuple[Action, str]:
    """In a few words, which are also those of ``experiment list``."""
    answer, leader = wording.answer, wording.answer.best_arm
    if answer.decided and leader == answer.decision.control:
        return "keep", f"Keep the control, {leader}"
    if answer.decided:
        return "ship", f"Ship {leader}"
    if leader is None:
        cause = "no data"
    elif leader in wording.unmeasured:
        cause = "too few requests"
    else:
        cause = f"{leader} leads, but {_doubt(wording)}"
    return "wait", f"{'Ended undecided' if _has_ended(wording) else 'Wait'}: {cause}"


def idle_metrics(wording: Wording) -> list[str]:
    """Those on which every arm is as if no event had come. A guardrail then looks safe."""
    return [name for name in wording.metrics if Lifts(wording, name).is_idle]


def _sentences(texts: Iterable[str]) -> list[str]:
    return [_DIRECTIONS.sub("", text) for text in texts if text]


def _doubt(wording: Wording) -> str:
    """The first thing that stands between the leader and a certificate."""
    answer, decision = wording.answer, wording.answer.decision
    if _close_rivals(wording):
        return "that may be chance"
    if wording.guardrails and answer.best_arm not in (decision.control, *decision.safe):
        return "is not shown to be safe"
    return "is not certified"


def _close_rivals(wording: Wording) -> list[str]:
    """The candidates that the leader is not clearly ahead of."""
    answer, gaps = wording.answer, wording.answer.gaps()
    rivals = (arm for arm in answer.candidates if arm != answer.best_arm)
    return [arm for arm in rivals if arm not in gaps or gaps[arm].low <= 0]


def _has_ended(wording: Wording) -> bool:
    """A log has not: more of it can be collected."""
    is_over = wording.status in ("complete", "failed", "interrupted")
    return wording.basis.is_sequential and (is_over or wording.answer.serving is not None)


def _title(wording: Wording) -> str:
    """Nobody names the experiment of a log, so its arms stand for it."""
    if wording.basis.is_sequential or wording.experiment != DEFAULT_EXPERIMENT:
        return wording.experiment
    return f"A test of {listing(wording.answer.estimates, 4)}"


def _period(wording: Wording) -> str:
    answer = wording.answer
    requests = (answer.decided and answer.requests_to_decision) or answer.requests
    if not requests:
        return ""
    size = counted(requests, wording.analysis.unit)
    if wording.sites is not None:
        size += f" at {counted(wording.sites, 'site')}"
    if not wording.basis.is_sequential:
        return f"Whole log of {size}"
    spans = answer.comparison.compared_over.values() if answer.comparison else ()
    dates = answer.dates or Dates(  # A stored result may have only each comparison's own.
        min(filter(None, (each.since for each in spans)), default=None),
        max(filter(None, (each.until for each in spans)), default=None),
    )
    return f"{_between(dates.since, dates.until)}, {size}" if dates.since and dates.until else size


def _between(since: str, until: str) -> str:
    """Two times. Seconds matter only within a day.

    >>> _between("2027-01-04T09:00:07Z", "2027-01-11T09:10:00Z")
    '2027-01-04 09:00 to 2027-01-11 09:10 UTC'
    >>> _between("2027-01-04T09:00:07Z", "2027-01-04T09:00:31Z")
    '2027-01-04 09:00:07 to 09:00:31 UTC'
    """
    first, last = (each.replace("T", " ").removesuffix("Z") for each in (since, until))
    if first[:10] == last[:10]:
        return f"{first} to {last[11:]} UTC"
    return f"{first[:-3]} to {last[:-3]} UTC"


def _reasons(wording: Wording, lifts: dict[str, Lifts]) -> Iterator[str]:
    answer, goal, leader = wording.answer, next(iter(lifts.values())), wording.answer.best_arm
    if leader is None:
        yield "No arm has an estimate yet."
    elif leader in wording.unmeasured:
        yield "Too few requests have been counted to compare the arms."
    else:
        why = _why_it_won if answer.decided else _why_it_is_open
        yield " ".join(filter(None, why(goal, leader)))
    for arm, name in answer.decision.harmful.items():
        fate = "was stopped" if wording.basis.is_sequential else "must not ship"
        harm = lifts[name].effect(arm)
        figures = f": {harm}, where the margin is {lifts[name].margin()}" if harm else ""
        yield f"{arm} {fate}, as it is harmful on the guardrail {name}{figures}."
    if not answer.decided:
        yield from (f"Held: {reason}." for reason in answer.held)


def _why_it_won(goal: Lifts, winner: str) -> Iterator[str]:
    wording, answer, decision = goal.wording, goal.wording.answer, goal.wording.answer.decision
    beaten = [arm for arm in answer.eliminated if arm not in decision.harmful]
    close = [arm for arm in answer.candidates if arm != winner]
    if beaten:
        yield f"{winner} is shown to beat {listing(beaten, 6)} on {goal.title}."
    elif close:
        yield f"{winner} is good enough on {goal.title}."
    else:
        yield f"{winner} is the only arm that is left."
    yield _lift_of(goal, winner)
    if winner != decision.control and winner in decision.safe:
        checks = (
            f"{'raise' if wording.metrics[name].minimize else 'lower'} {name}"
            for name in wording.guardrails
        )
        yield f"It does not {' or '.join(checks)} by more than the margin."
    if close:
        yield (
            f"{listing(close, 6)} may be as good, but cannot be better by more than the tolerance"
            f" of {number(answer.tolerance)}."
        )
    if decision.control in close:
        yield "So keeping the control may cost nothing."


def _why_it_is_open(goal: Lifts, leader: str) -> Iterator[str]:
    wording, answer, rivals = goal.wording, goal.wording.answer, _close_rivals(goal.wording)
    yield f"{leader} has the best estimate on {goal.title}."
    yield _lift_of(goal, leader)
    if answer.comparison is None and answer.estimates[leader].low is None:
        yield f"But {wording.policy_title} certifies nothing."
    elif rivals:
        yield f"The test has not ruled out {listing(rivals, 6)}."
        if wording.basis.ran_out:
            yield "The log has too few visitors to tell."


def _lift_of(goal: Lifts, arm: str) -> str:
    control = goal.wording.answer.decision.control
    effect = control and goal.effect(arm)
    return f"Its effect against {control} is {effect}." if effect else ""


def _serving(wording: Wording) -> str:
    answer = wording.answer
    if answer.serving is not None:
        instead = [f"{arm} where {at}" for at, arm in answer.decision.serving_instead.items()]
        but = f", but {listing(instead)}" if instead else ""
        return f"Agents serve {answer.serving} from now on{but}."
    if wording.status != "running" or not wording.outlasts_epochs or answer.comparison is None:
        return ""
    decision = answer.decision
    if decision.paused:
        return f"It is paused, and everyone gets {decision.control}."
    shares = sorted(answer.comparison.shares.items(), key=lambda each: -each[1])
    parts = listing((f"{percent(share)} to {arm}" for arm, share in shares if share), 6)
    if parts and decision.exposure < 1:
        return (
            f"{percent(decision.exposure)} of visitors take part, and the rest get"
            f" {decision.control}. Those who do go {parts}."
        )
    return parts and f"New traffic goes {parts}."


def _cautions(wording: Wording, lifts: dict[str, Lifts]) -> Iterator[str]:
    yield wording.uneven_sizes()
    for each in lifts.values():
        yield _never_seen(each)
        yield _clipping(each)
    for event, own in wording.events.items():
        if own.late > _NOTABLY_LATE * (total := own.counted + own.late):
            yield (
                f"{own.late:,} of {total:,} events {quoted(event)} came after their window, and"
                " these figures leave them out."
            )


def _never_seen(lifts: Lifts) -> str:
    """A visitor with no event has the value 0, so a misspelt event gives a perfect tie."""
    if not lifts.is_idle:
        return ""
    metric, name, unmatched = lifts.metric, lifts.name, lifts.wording.unmatched_events
    mean = next(each.mean for each in lifts.arms.values() if each.mean is not None)
    found = f"Every arm's mean of {name} is {lifts.amount(round(mean))}"
    if not lifts.wording.basis.is_sequential:
        advice = "Check that it reads the right column"
    elif name == metric.event == REWARD:
        advice = "Check that rewards are being reported"
    else:
        found += f", as if the event {quoted(metric.event)} had never been seen"
        advice = "Check that it is tracked under that name"
        if alike := get_close_matches(metric.event, unmatched, n=1):
            advice += f", and not as {quoted(alike[0])}, which this site has had"
    risk = ": a guardrail with no data looks safe" if metric.role == "guardrail" else ""
    return f"{found}. {advice}{risk}."


def _clipping(lifts: Lifts) -> str:
    (low, high), parts = lifts.metric.range, []
    for arm, own in lifts.metric.arms.items():
        mean = lifts.arms[arm].mean if arm in lifts.arms else None
        if mean is not None and abs(own.beyond_range) > _NOTABLY_CLIPPED * abs(mean):
            parts.append(f"{number(mean + own.beyond_range)} for {arm} (not {number(mean)})")
    if not parts:
        return ""
    return (
        f"Values of {lifts.name} outside {number(low)} to {number(high)} were clipped, and all its"
        f" figures are of the clipped values. Without that, the mean would be {listing(parts, 4)}."
    )


def _exceptions(wording: Wording, goal: str) -> Exceptions:
    answer, leader = wording.answer, wording.answer.best_arm
    found = answer.decision.exceptions
    if leader is None or not found:
        return Exceptions([], "", "")
    places = _sentences(
        f"Where {at}, {arm} is shown to beat {leader} on {goal}." for at, arm in found.items()
    )
    is_served = (
        answer.serving == leader and found.items() <= answer.decision.serving_instead.items()
    )
    is_stopped = _has_ended(wording) and answer.serving is None
    if is_served or is_stopped or not wording.basis.is_sequential:
        return Exceptions(places, "", "")
    advice = f"To serve {leader} with these exceptions, add your --join to this:"
    if not answer.decided:
        advice = f"If {leader} wins, this and your --join serve it with these exceptions:"
    if wording.sites is None:
        advice = f"Other sites may have their own, which a collected result shows. {advice}"
    return Exceptions(
        places, _DIRECTIONS.sub("", advice), _command(wording.experiment, leader, found)
    )


def _command(experiment: str, arm: str, exceptions: dict[str, str]) -> str:
    """For a POSIX shell, which must pass each name on as it is.

    >>> _command("-x", "$(a b)", {"device=phone": "c"})
    "meshbandit experiment end --serve '$(a b)' --serve device=phone:c -- -x"
    """
    served = [arm, *(f"{at}:{other}" for at, other in exceptions.items())]
    flags = [word for each in served for word in ("--serve", each)]
    words = [*flags, "--", experiment] if experiment.startswith("-") else [experiment, *flags]
    return shlex.join(["meshbandit", "experiment", "end", *words])


def _promise(wording: Wording) -> str:
    bound = wording.answer.error_bound
    if bound is None or bound >= 1:
        return "These settings come with no bound on the chance that an interval is wrong."
    if wording.answer.comparison is None:
        return (
            f"An interval is where the true effect lies, by the bounds that {wording.policy_title}"
            " keeps on each arm's mean. The chance that it certifies a wrong arm is at most"
            f" {percent(bound)}, however often you look."
        )
    scope = ". It is about visitors like those in the log."
    if wording.basis.is_sequential:
        scope = ", however often you look. It is about the requests so far, and is no forecast."
    words = (
        "An interval is where the true effect lies. The chance that it comes out wholly too high"
        f" is at most {percent(bound)}, and so is the chance that it comes out too low{scope} Plan"
        " with the whole interval, since a winner's estimate tends to flatter it."
    )
    if wording.guardrails:
        words += (
            " An arm is safe once its harm is shown to be less than the margin on every guardrail,"
            " and harmful once it is shown to be more than half of one. Those tests are separate"
            " from the intervals."
        )
    return words


def _small_print(wording: Wording, *, has_tables: bool) -> Iterator[str]:
    answer = wording.answer
    if has_tables and (hidden := len(answer.estimates) - len(shown_arms(wording))):
        yield f"The tables leave out the {counted(hidden, 'arm')} furthest behind."
    goal = next(iter(wording.metrics))
    arms = wording.metrics[goal].arms.values()
    spans = {each.requests for each in arms if each.difference}
    if has_tables and wording.basis.is_sequential and len(spans) > 1:
        yield (
            "An arm is compared with the control only while both were served, so its lift can"
            " differ from the ratio of their means."
        )
    if answer.decided:
        yield wording.certificate()
    if has_tables and wording.basis.is_sequential and answer.comparison is not None:
        yield "Means are estimated as if each arm had had every visitor, and are no plain averages."
    decision = answer.decision
    if answer.decided and decision.control and wording.sites and not decision.exceptions:
        yield "No exception has been certified for a segment or a site."
    if answer.decided and 0 < (decided_at := answer.requests_to_decision or 0) < answer.requests:
        yield f"The figures of {goal} are fixed at the certificate, after {decided_at:,} requests."
    yield from wording.notes() or [wording.requests_note()]
    for heading, counts in (
        ("Visitors whose context had a missing or odd value", wording.odd_contexts),
        ("Events at this site that no experiment took", wording.unmatched_events),
    ):
        parts = [f"{name} {count:,}" for name, count in Counter(counts).most_common() if count]
        yield f"{heading}: {listing(parts, 8)}." if parts else ""
