"""What the commands show of a result or a check."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from meshbandit._base import RunError, counted, listing
from meshbandit._base.system import log
from meshbandit._results import TESTS, Question, Wording, from_json, number
from meshbandit_coordinator._summaries import Result, Summary
from meshbandit_deploy._tables import show_table
from meshbandit_deploy._terminal.briefing import show_briefing
from meshbandit_lab._wording import briefing_for, certificates_note, policy_title, wording_of

_EXIT_CODES = {"failed": 1, "interrupted": 130}
_MOST_ARMS = 30


def finish(document: dict[str, Any], folder: Path, *, as_json: bool) -> int:
    """Show a summary that has all of today's keys, and give the exit code that goes with it."""
    try:
        summary = from_json(document, Summary)
    except msgspec.ValidationError as error:  # That of an ended experiment is read from its file.
        raise RunError(f"{folder / 'summary.json'} is damaged: {error}") from error
    for warning in summary.warnings:
        log.warning("%s", warning)
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        _show_summary(summary, folder)
    if summary.status in _EXIT_CODES:
        word = "error" if summary.status == "failed" else "interrupted"
        print(f"{word}: {summary.reason}", file=sys.stderr)
    return _EXIT_CODES.get(summary.status, 0)


def _show_summary(summary: Summary, folder: Path) -> None:
    single, wording = summary.single, wording_of(summary)
    if summary.experiments and wording and wording.answer.best_arm is None:
        single = None  # The default experiment has no data, and must not pass for the others.
    if single and wording and (briefing := briefing_for(summary)):
        show_briefing(briefing)
        if sizes := [
            f"{arm} {size:,}" for arm in wording.ranking() if (size := single.pulls_of(arm))
        ]:
            print(f"{wording.analysis.unit.capitalize()}s by arm: {listing(sizes, 8)}.")
    elif single and wording:
        _show_answer(single, wording)
    elif summary.results is not None:
        _show_trials(summary.results)
    else:
        experiments = counted(len(summary.experiments or ()), "experiment")
        names = f": {listing(summary.experiments, 8)}" if summary.experiments else ""
        print(f"{folder} has the results of {experiments}{names}.")
        return
    print(f"The result is in {folder}")
    if summary.experiments:
        print(f"The other experiments have folders in it: {listing(summary.experiments, 8)}.")


def _show_answer(result: Result, wording: Wording) -> None:
    print(wording.verdict())
    has_leader = wording.answer.best_arm is not None
    if has_leader:
        _show_arms(result, wording)
    for note in filter(None, (*wording.notes(), wording.intervals_note())):
        print(note)
    if has_leader:
        messages, rounds = (round(result.communication[name]) for name in ("messages", "rounds"))
        costs = f"{counted(messages, 'message')} in {counted(rounds, 'round')}."
        if result.regret and result.basis.is_sequential:
            costs += f" Regret per site: {number(result.regret.individual_mean)}."
        print(costs)


def _show_arms(result: Result, wording: Wording) -> None:
    arms = wording.ranking()
    rows = [_arm_row(result, wording, arm) for arm in arms[:_MOST_ARMS]]
    show_table(list(rows[0]), (list(row.values()) for row in rows))
    if len(arms) > _MOST_ARMS:
        print(f"The other {len(arms) - _MOST_ARMS:,} arms are in summary.json.")


def _arm_row(result: Result, wording: Wording, arm: str) -> dict[str, str]:
    row = {"arm": arm, **wording.cells(arm)}
    if result.run and (rewards := result.run.counts.rewards):  # They are measured, or live.
        row["rewards"] = number(rewards[arm].rewarded + (rewards[arm].defaulted or 0))
    else:
        row[wording.analysis.pulls] = number(result.pulls_of(arm))
    if wording.clock:
        left_at = wording.answer.eliminated.get(arm)
        row[f"left at {wording.clock}"] = wording.remark(arm) or number(left_at)
    return row


def _show_trials(results: list[Result]) -> None:
    if not results:
        print("No trial finished.")
        return
    headers = ("regret per site", "decided", "at slot", "after requests", "wrong", "messages")
    show_table(("policy", *headers), map(_policy_row, results))
    weighting = results[0].question.weighting
    print(f"Means over the trials, ± one standard deviation; sites {weighting}.")
    for note in certificates_note(results):
        print(note)


def _policy_row(result: Result) -> tuple[str, ...]:
    trials = result.simulated
    assert trials is not None and result.regret is not None
    return (
        policy_title(result.policy),
        " ± ".join(number(each.individual_mean) for each in (result.regret, trials.sd.regret)),
        f"{trials.decided_trials}/{trials.trials}",
        number(trials.decided_at and round(trials.decided_at)),
        number(trials.requests_to_decision and round(trials.requests_to_decision)),
        number(trials.wrong_trials),
        number(round(result.communication["messages"])),
    )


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
    others, question = facts["sites_preferring_another"], from_json(facts, Question)
    print(
        f"{'Ahead in the log' if facts['counted_whole'] else 'Best arm'}: {facts['best_arm']},"
        f" with {question.measure} {number(facts['best_mean'])} over"
        f" sites {question.weighting}, {number(facts['gap'])} ahead of {facts['runner_up']}."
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
        print(
            "Each is a typical run: about half take longer, and a few over twice as long."
            " For a live experiment, plan gives the chances."
        )
    for each in facts["predictions"]:
        if each["test"]:
            print(f"{each['policy']} would use {TESTS[each['test']]}.")
    print(facts["recommendation"])
    for doubt in facts["doubts_about_log"]:
        print(f"Note that {doubt}.")


def _roughly(count: int | None) -> str:
    return "never" if count is None else f"{float(f'{count:.2g}'):,.0f}"
