"""The report's opening: the answer in words."""

from typing import Any

import msgspec

from meshbandit._base import listing
from meshbandit_coordinator._results import Result
from meshbandit_lab._report.saved import Saved
from meshbandit_lab._report.sites import best_arms, dissenters
from meshbandit_lab._wording import (
    answer_in_words,
    intervals_in_words,
    losses_in_words,
    number,
    policy_title,
    requests_in_words,
    unmeasured,
    unmeasured_in_words,
    weighted,
)


def headline(saved: Saved) -> str:
    single, results = saved.single, saved.results
    if not results:
        return "No trial finished"
    if single is None:
        names = (policy_title(result.policy) for result in results)
        return f"Simulation of {listing(names, 4)}"
    if single.best_arm is None:
        return "No answer yet"
    if single.best_arm in unmeasured_arms(saved):
        return "Undecided: too few requests"
    if not single.decided:
        return f"Undecided: {single.best_arm} leads"
    where = " in the table" * (single.certificate_about == "table")
    if len(single.candidates) > 1:
        return f"{single.best_arm} is within {number(single.tolerance)} of the best arm{where}"
    return f"The best arm{where} is {single.best_arm}"


def answer(saved: Saved) -> list[str]:
    """A few sentences, each a paragraph."""
    if single := saved.single:
        summary = _summary(saved, single)
        about_shares = (requests_in_words, unmeasured_in_words, losses_in_words)
        notes = [note(summary) for note in about_shares] if single.shares else []
        return [answer_in_words(summary), *filter(None, notes), *_truth(saved)]
    return [*_truth(saved), *_comparison(saved.results), *_decisions(saved.results)]


def unmeasured_arms(saved: Saved) -> list[str]:
    return unmeasured(_summary(saved, saved.single)) if saved.single else []


def interval_note(saved: Saved) -> str | None:
    return intervals_in_words(_summary(saved, saved.single)) if saved.single else None


def _summary(saved: Saved, single: Result) -> dict[str, Any]:
    """The result in the form that the terminal puts into words."""
    summary: dict[str, Any] = msgspec.to_builtins(single)
    decided_at = single.decided_at and int(single.decided_at)
    return summary | saved.question | {"status": saved.summary.status, "decided_at": decided_at}


def _truth(saved: Saved) -> list[str]:
    means = saved.unit_means
    if means is None:
        return []
    best, arms = best_arms(saved), saved.instance.arms
    value = number(saved.scale.from_unit(float(saved.global_means.max())))
    names = listing((arms[arm] for arm in best), 4)
    claim = f"{names} is best" if len(best) == 1 else f"{names} tie for best"
    others = int(dissenters(saved).sum())
    prefer = "prefers" if others == 1 else "prefer"
    return [
        f"By the {saved.known} means{' at the end' * bool(saved.conditions.drift)} {claim}, at"
        f" {value} with sites {weighted(saved.question)}."
        f" {others:,} of the {len(means):,} sites {prefer} another arm."
    ]


def _comparison(results: list[Result]) -> list[str]:
    regrets = sorted(
        (each.regret.individual_mean, policy_title(each.policy)) for each in results if each.regret
    )
    if not regrets:
        return []
    parts = (f"{number(regret)} with {policy}" for regret, policy in regrets)
    return [f"Mean regret per site after {number(results[0].horizon)} slots: {listing(parts, 8)}."]


def _decisions(results: list[Result]) -> list[str]:
    if not results:
        return []
    decided = sum(each.decided_trials for each in results)
    trials, wrong = sum(each.trials for each in results), sum(each.wrong_trials for each in results)
    if not decided:
        return ["No trial certified an arm."]
    verdict = f"{wrong:,} of them a wrong one" if wrong else "none of them a wrong one"
    about = results[0].certificate_about
    subject = " The certificates are about the table, not the world." * (about == "table")
    return [f"{decided:,} of the {trials:,} trials certified an arm, {verdict}.{subject}"]
