"""A result in words, the same on the terminal and in the report."""

from typing import Any

from meshbandit._base import counted, listing
from meshbandit._policies import built_in


def number(value: float | None) -> str:
    """Four significant digits, and all of them for a count.

    >>> number(0.123456), number(12345.6), number(None)
    ('0.1235', '12,346', '')
    """
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def policy_title(spec: str) -> str:
    """A spec as it is shown, with the remark that its policy carries everywhere.

    >>> policy_title("dis-ucb"), policy_title("drrb[radius=tight]")
    ('dis-ucb (reconstruction)', 'drrb[radius=tight]')
    """
    description = built_in().get(spec.partition("[")[0].strip())
    return f"{spec} ({description.remark})" if description and description.remark else spec


def measure(facts: dict[str, Any]) -> str:
    """What a summary's means are of.

    >>> measure({}), measure({"threshold": 200.0, "threshold_side": "at or below"})
    ('mean', 'share of rewards at or below 200')
    """
    if facts.get("threshold") is None:
        return "mean"
    return f"share of rewards {facts['threshold_side']} {facts['threshold']:.12g}"


def weighted(facts: dict[str, Any]) -> str:
    """How a summary's sites are weighted.

    >>> weighted({}), weighted({"weights": "traffic"})
    ('weighted equally', 'weighted by traffic')
    """
    weights = facts.get("weights", "equal")
    return "weighted equally" if weights == "equal" else f"weighted by {weights}"


def requests_in_words(summary: dict[str, Any]) -> str:
    """For a result with shares: how many of the requests are in its evidence."""
    words = f"{counted(round(summary['requests']), _unit(summary))} counted"
    if (served := summary.get("served_requests")) is not None:
        words += f", of {served:,} served"
    if waiting := summary.get("waiting_requests"):
        words += f", {waiting:,} in periods that were still open"
    if others := summary.get("uncounted_requests"):
        words += f", {others:,} served but left out"
    if reopenings := summary.get("reopenings"):
        words += f". A winner was overtaken {counted(reopenings, 'time')}, and testing began anew"
    return f"{words}."


def _unit(summary: dict[str, Any]) -> str:
    return "visitor" if summary.get("counted_whole") else "request"


def unmeasured(summary: dict[str, Any]) -> list[str]:
    """The candidates whose estimates say nothing yet, and so are not shown.

    An estimate from drawn arms divides each reward by its arm's share. After a few requests it can
    be anywhere, and the interval of its gap is then wider than the range of the rewards.
    """
    gaps, (low, high) = summary.get("gaps"), summary["range"]
    if summary["decided"] or not gaps or summary.get("counted_whole"):
        return []
    candidates, width = summary["candidates"], high - low
    vague = [arm for arm, gap in gaps.items() if gap["high"] - gap["low"] > width]
    rivals = [arm for arm in candidates if arm in vague]
    return list(candidates) if len(rivals) == len(gaps) else rivals


def unmeasured_in_words(summary: dict[str, Any]) -> str | None:
    arms = unmeasured(summary)
    if not arms or summary["best_arm"] in arms:  # Then the answer itself says so.
        return None
    return f"Too few requests have been counted to give a mean for {listing(arms, 8)}."


def intervals_in_words(summary: dict[str, Any]) -> str | None:
    """What the intervals of the gaps promise."""
    if not summary["gaps"] or summary["error_bound"] is None:
        return None
    if summary.get("counted_whole"):
        return (
            "The means are the log's own. The intervals hold for all pairs of arms at once, except"
            f" with chance {summary['error_bound']:.2g}."
        )
    if not summary.get("compared_over"):  # A result that was stored without them has wider ones.
        return "The intervals hold for all pairs of arms at once, so a dropped arm's can include 0."
    return (
        "An interval clears 0 when the test rules its arm out. For any one pair of arms, each end"
        f" is wrong with chance at most {summary['error_bound']:.2g}, however often you look."
    )


def held_in_words(summary: dict[str, Any]) -> str:
    return "".join(f" Held: {reason}." for reason in summary.get("held", ()))


def losses_in_words(summary: dict[str, Any]) -> str | None:
    """The sites at which another arm did better than the leader, by their own means."""
    leader, sign = summary["best_arm"], -1 if summary["minimize"] else 1
    losses = []
    for site, means in (summary.get("site_means") or {}).items():
        known = {
            arm: sign * mean
            for arm, mean in means.items()
            if mean is not None and arm not in summary.get("retired", ())
        }
        if leader in known and (lead := max(known.values()) - known[leader]) > 0:
            losses.append((lead, f"{site} ({max(known, key=known.__getitem__)}, by {lead:.2g})"))
    if not losses:
        return None
    sites = listing((words for _, words in sorted(losses, reverse=True)), 6)
    return f"By their own means, which are not certified, another arm beat {leader} at {sites}."


def answer_in_words(summary: dict[str, Any]) -> str:
    """For the summary of a run, or of a single simulated trial."""
    uneven = (
        " The arms' numbers of visitors differ beyond chance. If the split was meant to be even,"
        " rows may be missing, which would bias this answer."
    )
    return _verdict(summary) + uneven * bool(summary.get("sizes_differ"))


def _verdict(summary: dict[str, Any]) -> str:
    arm = summary["best_arm"]
    opening = {"failed": "The run failed. ", "interrupted": "The run was interrupted. "}
    start = opening.get(summary["status"], "")
    if arm is None:
        return f"{start}There is no answer yet: no arm has an estimate.{held_in_words(summary)}"
    scope = _scope(summary)
    if not summary["decided"]:
        start += "The log ran out. " * bool(
            summary.get("ran_out") and not summary.get("counted_whole")
        )
        if arm in unmeasured(summary):
            few = "too few requests have been counted to compare the arms"
            return f"{start}Undecided: {few}.{held_in_words(summary)}"
        rivals = [each for each in summary["candidates"] if each != arm]
        has_intervals = summary["estimates"][arm]["low"] is not None or summary.get("shares")
        why = (
            f"not yet ruled out: {listing(rivals, 8)}"
            if has_intervals
            else f"{policy_title(summary['policy'])} certifies nothing"
        )
        end = f"; {why}." if rivals or not has_intervals else "."
        standing = f"{arm} leads ({scope}), but is not certified{end}"
        return f"{start}Undecided: {standing}{held_in_words(summary)}"
    bound, tolerance = summary["error_bound"], summary["tolerance"]
    claim = (
        f"{arm} is within {number(tolerance)} of the best arm"
        if len(summary["candidates"]) > 1
        else f"The best arm is {arm}"
    )
    chance = (
        "but these settings come with no bound on the chance of error"
        if bound is None or bound >= 1
        else f"and such a run certifies a wrong arm with chance at most {bound:.2g}"
    )
    when = f"at slot {summary['decided_at']:,}"
    if summary.get("shares") and summary.get("requests_to_decision") is not None:
        start_of_count = "on the whole log of" if summary.get("counted_whole") else "after"
        when = f"{start_of_count} {counted(round(summary['requests_to_decision']), _unit(summary))}"
    return f"{start}{claim} ({scope}). It was certified {when}, {chance}.{_subject(summary)}"


def _scope(summary: dict[str, Any]) -> str:
    """In what sense an arm is best. Live evidence from requests outlasts the loss of a site."""
    epochs, count = summary.get("epochs"), summary["agents"]
    sites = counted(count, "site")
    if summary.get("shares") and summary["horizon"] is None:
        which = "compared" if summary["decided"] else "counted"
        sites = f"the requests {which} at {sites}"
    elif epochs and len(epochs[-1]["sites"]) != count:
        sites = f"the {counted(len(epochs[-1]['sites']), 'remaining site')}"
    extreme = "lowest" if summary["minimize"] else "highest"
    scope = f"{extreme} {measure(summary)} over {sites}, sites {weighted(summary)}"
    if retired := summary.get("retired"):
        scope += f", without the retired {listing(retired, 4)}"
    return scope


def _span(span: dict[str, Any]) -> str:
    """Some requests, and when they came.

    >>> _span({"requests": 5, "from": "2027-01-04T09:00:00Z", "to": "2027-01-11T09:10:00Z"})
    '5 requests from 2027-01-04 09:00:00 to 2027-01-11 09:10:00 UTC'
    """
    first, last = ((span[end] or "").replace("T", " ").removesuffix("Z") for end in ("from", "to"))
    dates = f" from {first} to {last} UTC" if first and last else ""
    return counted(span["requests"], "request") + dates


def _subject(summary: dict[str, Any]) -> str:
    """What a certificate from live or logged rewards speaks of. Any other needs no remark."""
    if summary["horizon"] is None and summary.get("compared_over"):
        spans: dict[str, list[str]] = {}
        for arm, span in summary["compared_over"].items():
            spans.setdefault(_span(span), []).append(arm)
        parts = (f"{listing(arms, 4)} over {span}" for span, arms in spans.items())
        return f" It was compared with {listing(parts, 4)}, and holds for no other requests."
    if summary.get("certificate_about") == "table":
        return (
            " The certificate is about the table: its rows were drawn again and again, so it"
            " says which arm is best in those rows, and not in the world that they came from."
        )
    if summary.get("ran_out") is not None:
        return (
            " No row was used twice, so the certificate is about the world that the rows came from."
        )
    return ""
