"""What the commands show. Names are passed as Text, so they are never read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from meshbandit._base import counted
from meshbandit._base.system import log
from meshbandit_lab._wording import (
    answer_in_words,
    intervals_in_words,
    losses_in_words,
    measure,
    number,
    policy_title,
    requests_in_words,
    unmeasured,
    unmeasured_in_words,
    weighted,
)

_EXIT_CODES = {"failed": 1, "interrupted": 130}
_MOST_ARMS = 30


def finish(summary: dict[str, Any], folder: Path, *, as_json: bool) -> int:
    """Show a result, and give the exit code that goes with it."""
    for warning in summary.get("warnings", ()):
        log.warning("%s", warning)
    if as_json:
        print(json.dumps(summary, indent=2))
    elif "policy" not in summary and "results" not in summary:  # A mesh with no default experiment.
        print(
            f"The results of {counted(len(summary['experiments']), 'experiment')} are in {folder}"
        )
    else:
        (_show_simulation if "results" in summary else _show_run)(summary)
        print(f"The result is in {folder}")
    if summary.get("status") in _EXIT_CODES:
        word = "error" if summary["status"] == "failed" else "interrupted"
        print(f"{word}: {summary['reason']}", file=sys.stderr)
    return _EXIT_CODES.get(summary.get("status", ""), 0)


def _show_run(summary: dict[str, Any]) -> None:
    print(answer_in_words(summary))
    has_gaps = bool(summary.get("shares"))  # Then it has no intervals for the means.
    if summary["best_arm"] is None:
        if has_gaps:
            print(requests_in_words(summary))
        return
    _show_arms(summary, has_gaps=has_gaps)
    if has_gaps:
        notes = (requests_in_words, unmeasured_in_words, intervals_in_words, losses_in_words)
        print(*filter(None, (note(summary) for note in notes)), sep="\n")
    regret, sent = summary["regret"], summary["communication"]
    has_regret = regret and not summary.get("counted_whole")
    lost = f" Regret per site: {number(regret['individual_mean'])}." if has_regret else ""
    print(f"{counted(sent['messages'], 'message')} in {counted(sent['rounds'], 'round')}.{lost}")


def _show_arms(summary: dict[str, Any], *, has_gaps: bool) -> None:
    rewards = summary.get("rewards")  # Only where they are measured or live.
    sign, hidden = 1 if summary["minimize"] else -1, set(unmeasured(summary))
    estimates = sorted(
        summary["estimates"].items(),
        key=lambda item: (
            item[0] != summary["best_arm"],
            item[1]["mean"] is None,
            sign * (item[1]["mean"] or 0),
        ),
    )
    rows = [
        (
            arm,
            "" if arm in hidden else number(each["mean"]),
            *(_gap_cells(summary, arm, arm in hidden) if has_gaps else (_interval(each),)),
            number(
                rewards[arm]["rewarded"] + rewards[arm].get("defaulted", 0)
                if rewards
                else sum(pulls.get(arm, 0) for pulls in summary["pulls"].values())
            ),
            "retired"
            if arm in summary.get("retired", ())
            else number(summary["eliminated"].get(arm)),
        )
        for arm, each in estimates[:_MOST_ARMS]
    ]
    spread = ("behind by", "interval", "share") if has_gaps else ("interval",)
    left = "left at request" if has_gaps and summary["horizon"] is None else "left at slot"
    if summary.get("counted_whole"):
        show_table(("arm", "mean", *spread, "visitors"), (row[:-1] for row in rows))
    else:
        show_table(("arm", "mean", *spread, "rewards" if rewards else "pulls", left), rows)
    if len(estimates) > _MOST_ARMS:
        print(f"The other {len(estimates) - _MOST_ARMS:,} arms are in summary.json.")


def _interval(ends: dict[str, float | None]) -> str:
    return "" if ends["low"] is None else f"{number(ends['low'])} to {number(ends['high'])}"


def _gap_cells(summary: dict[str, Any], arm: str, is_hidden: bool) -> tuple[str, str, str]:
    gap = summary["gaps"].get(arm, {"mean": None, "low": None})
    return "" if is_hidden else number(gap["mean"]), _interval(gap), f"{summary['shares'][arm]:.1%}"


def _show_simulation(summary: dict[str, Any]) -> None:
    results = summary["results"]
    if not results:
        print("No trial finished.")
        return
    if len(results) == 1 and results[0]["trials"] == 1:
        _show_run(results[0])
        return
    rows = [
        (
            policy_title(each["policy"]),
            " ± ".join(number(part["regret"]["individual_mean"]) for part in (each, each["sd"])),
            f"{each['decided_trials']}/{each['trials']}",
            number(each["decided_at"] and round(each["decided_at"])),
            number(each["requests_to_decision"] and round(each["requests_to_decision"])),
            number(each["wrong_trials"]),
            number(round(each["communication"]["messages"])),
        )
        for each in results
    ]
    headers = ("regret per site", "decided", "at slot", "after requests", "wrong", "messages")
    show_table(("policy", *headers), rows)
    print(f"Means over the trials, ± one standard deviation; sites {weighted(results[0])}.")
    if results[0]["certificate_about"] == "table":
        print("The certificates are about the table, whose rows were drawn again and again.")


def show_check(facts: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        _show_facts(facts)
    for warning in facts["warnings"]:
        log.warning("%s", warning)


def _show_facts(facts: dict[str, Any]) -> None:
    graph = facts["graph"]
    degrees = sorted({graph["least_degree"], graph["greatest_degree"]})
    for each in facts["inputs"]:
        print(each["text"])
    print(f"The inputs are valid: {counted(facts['agents'], 'site')} and {facts['arms']:,} arms.")
    print(
        f"Graph: {counted(graph['nodes'], 'node')},"
        f" {counted(graph['edges'], 'directed edge' if graph['directed'] else 'edge')},"
        f" diameter {graph['diameter']}, degree {' to '.join(map(str, degrees))},"
        f" lambda2 {graph['lambda2']}."
    )
    if privacy := facts["private"]:
        print(
            f"Privacy: {privacy['colluders']} members would have to collude to single out a site,"
            f" such as the neighbours of {privacy['most_exposed_site']}."
        )
    if facts["best_arm"] is None:
        print("The rewards are at the sites, so nothing can be predicted.")
        return
    others = facts["sites_preferring_another"]
    print(
        f"Best arm: {facts['best_arm']}, with {measure(facts)} {number(facts['best_mean'])} over"
        f" sites {weighted(facts)}, {number(facts['gap'])} ahead of {facts['runner_up']}."
        f" {counted(others, 'site')} {'prefers' if others == 1 else 'prefer'} another."
    )
    rows = [
        (
            each["policy"],
            _roughly(each["decided_at"]),
            _roughly(each["requests_to_decision"]),
            _roughly(each["messages_to_decide"]),
            number(float(f"{each['regret']:.2g}")),
        )
        for each in facts["predictions"]
    ]
    regret = f"regret in {facts['horizon']:,} slots"
    costs = (f"{cost} to decide" for cost in ("slots", "requests", "messages"))
    if not facts["counted_whole"]:
        show_table(("predicted for", *costs, regret), rows)
    print(facts["recommendation"])
    for doubt in facts["doubts_about_log"]:
        print(f"Note that {doubt}.")


def _roughly(count: int | None) -> str:
    return "never" if count is None else f"{float(f'{count:.2g}'):,.0f}"


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    first, *others = headers
    columns = [
        Column(first, overflow="fold"),
        *(Column(name, justify="right", overflow="fold") for name in others),
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else 400)
    console.print("", table, "", sep="", highlight=False)
