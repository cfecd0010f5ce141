"""A result in words, the same on the terminal and in the report."""

from typing import Any

from meshbandit._base import counted, listing


def number(value: float | None) -> str:
    """Four significant digits, and all of them for a count.

    >>> number(0.123456), number(12345.6), number(None)
    ('0.1235', '12,346', '')
    """
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def policy_title(spec: str) -> str:
    """Dis_UCB's own paper was not available, so it carries this label wherever it is shown."""
    return f"{spec} (reconstruction)" if spec.startswith("dis-ucb") else spec


def answer_in_words(summary: dict[str, Any]) -> str:
    """For the summary of a run, or of a single simulated trial."""
    arm, epochs = summary["best_arm"], summary.get("epochs")
    opening = {"failed": "The run failed. ", "interrupted": "The run was interrupted. "}
    start = opening.get(summary["status"], "")
    if arm is None:
        return f"{start}There is no answer yet: no arm has an estimate."
    count = len(epochs[-1]["sites"]) if epochs else summary["agents"]
    sites = counted(count, "site")
    if count != summary["agents"]:
        sites = f"the {counted(count, 'remaining site')}"
    extreme = "lowest" if summary["minimize"] else "highest"
    scope = f"{extreme} mean over {sites}, sites weighted equally"
    if not summary["decided"]:
        rivals = [each for each in summary["candidates"] if each != arm]
        has_intervals = summary["estimates"][arm]["low"] is not None
        why = (
            f"not yet ruled out: {listing(rivals, 8)}"
            if has_intervals
            else f"{policy_title(summary['policy'])} certifies nothing"
        )
        return f"{start}Undecided: {arm} leads ({scope}), but is not certified; {why}."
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
    return (
        f"{start}{claim} ({scope}). It was certified at slot {summary['decided_at']:,}, {chance}."
    )
