"""The report's opening: the answer in words."""

from meshbandit._base import listing
from meshbandit._results import number
from meshbandit_coordinator._summaries import Result
from meshbandit_lab._report.saved import SavedResult
from meshbandit_lab._report.sites import best_arms, dissenters
from meshbandit_lab._wording import certificates_note, policy_title


def headline(saved: SavedResult) -> str:
    if saved.wording:
        return saved.wording.headline()
    names = [policy_title(result.policy) for result in saved.results]
    return f"Simulation of {listing(names, 4)}" if names else "No trial finished"


def opening(saved: SavedResult) -> list[str]:
    """A few sentences, each a paragraph."""
    if saved.wording:
        return [saved.wording.verdict(), *saved.wording.notes(), *_truth(saved)]
    return [*_truth(saved), *_comparison(saved.results), *_decisions(saved.results)]


def _truth(saved: SavedResult) -> list[str]:
    means = saved.unit_means
    if means is None:
        return []
    best, arms = best_arms(saved), saved.instance.arms
    value = number(saved.scale.from_unit(float(saved.global_means.max())))
    names = listing((arms[arm] for arm in best), 4)
    claim = f"{names} is best" if len(best) == 1 else f"{names} tie for best"
    others = int(dissenters(saved).sum())
    when = " at the end" if saved.conditions.drift else ""
    prefer = "prefers" if others == 1 else "prefer"
    return [
        f"By the {saved.known} means{when} {claim}, at"
        f" {value} with sites {saved.question.weighting}."
        f" {others:,} of the {len(means):,} sites {prefer} another arm."
    ]


def _comparison(results: list[Result]) -> list[str]:
    regrets = sorted(
        (each.regret.individual_mean, policy_title(each.policy)) for each in results if each.regret
    )
    if not regrets:
        return []
    parts = (f"{number(regret)} with {policy}" for regret, policy in regrets)
    return [
        f"Mean regret per site after {number(results[0].basis.horizon)} slots: {listing(parts, 8)}."
    ]


def _decisions(results: list[Result]) -> list[str]:
    parts = [each.simulated for each in results if each.simulated]
    if not parts:
        return []
    decided = sum(each.decided_trials for each in parts)
    trials, wrong = sum(each.trials for each in parts), sum(each.wrong_trials for each in parts)
    if not decided:
        return ["No trial certified an arm."]
    verdict = f"{wrong:,} of them a wrong one" if wrong else "none of them a wrong one"
    counts = f"{decided:,} of the {trials:,} trials certified an arm, {verdict}."
    return [" ".join([counts, *certificates_note(results)])]
