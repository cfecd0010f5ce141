"""What ``meshbandit check`` says: the problem in figures, and what each policy would cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import listing
from meshbandit._config import PolicySettings
from meshbandit._inputs.tables import RewardTable
from meshbandit._policies import Job, Prediction, built_in
from meshbandit._results import Question, as_json
from meshbandit._serving import Rewards, is_once
from meshbandit._site.plugins import find_policy
from meshbandit._stats import Floats, Integers, Moments
from meshbandit_coordinator._membership import graph_facts
from meshbandit_coordinator._scenario import (
    Problem,
    doubts_about_log,
    harmful_in,
    privacy_facts,
    wide_range_in_words,
)
from meshbandit_lab._simulation.jobs import job_of

_MARGIN = 1.25  # Runs scatter around the prediction, so a horizon needs some room.

_Predict = Callable[[Job], Prediction]


class _Forecast(msgspec.Struct, frozen=True):
    """One policy's row. The field names are those of ``check --json``."""

    policy: str
    decided_at: int | None  # None: not within the greatest horizon.
    requests_to_decision: int | None
    within_horizon: bool
    messages: int  # Up to the decision or the horizon, like the regret.
    messages_to_decide: int | None
    regret: float
    test: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class _StandIns(Rewards):
    """Two values in place of each cell's logged rewards, with the same mean and variance.

    Those are all that a prediction depends on, and a batch of any size then takes a single draw.
    """

    spreads: Floats  # The distance between the two values.

    @classmethod
    def of(cls, table: RewardTable) -> "_StandIns":
        means, variances = table.means.ravel(), table.variances.ravel()
        spreads = np.sqrt(variances / np.maximum(means * (1 - means), 1e-300)).clip(max=1)
        return cls("bernoulli", means, np.arange(len(means) + 1), spreads=spreads)

    def totals(
        self, cells: Integers, start: Integers, counts: Integers, random: np.random.Generator
    ) -> Moments:
        wins, spreads = super().totals(cells, start, counts, random).sums, self.spreads[cells]
        low = self.values[cells] * (1 - spreads)
        squares = counts * low**2 + wins * spreads * (2 * low + spreads)
        return Moments.of(counts, counts * low + wins * spreads, squares)


def describe(problem: Problem) -> dict[str, Any]:
    """The facts that ``check --json`` prints."""
    graph, scale = problem.graph, problem.scale
    degrees = graph.neighbour_counts
    facts: dict[str, Any] = {
        "format": 1,
        "agents": len(problem.sites),
        "arms": len(problem.arms),
        "horizon": problem.horizon,
        **as_json(Question.of(scale, problem.weights.name)),
        "graph": {
            **graph_facts(problem, problem.first_policy, graph),
            "nodes": len(graph.sites),
            "directed": graph.directed,
            "least_degree": int(degrees.min()),
            "greatest_degree": int(degrees.max()),
        },
        "private": privacy_facts(graph) if problem.is_private else None,
        "inputs": [reading.facts() for reading in problem.readings],
        "counted_whole": problem.counts_whole(problem.first_policy),
        "doubts_about_log": doubts_about_log(problem),
        "best_arm": None,
        "predictions": [],
        "recommendation": None,
        "warnings": problem.caveats,
    }
    if problem.table is not None:
        best, means = int(problem.global_means.argmax()), problem.table.means
        second = int(np.argsort(problem.gaps, kind="stable")[1])
        facts |= {
            "best_arm": problem.arms[best],
            "best_mean": scale.from_unit(float(problem.global_means[best])),
            "runner_up": problem.arms[second],
            "gap": float(problem.gaps[second]) * scale.width,
            "sites_preferring_another": int((means.max(axis=1) > means[:, best]).sum()),
        }
        if facts["counted_whole"]:  # No other policy gets as much from a finished log.
            predictions = _predictions(problem, {})
            facts["recommendation"], advice = _verdict(problem)
        else:
            advice = []
            predictions = _predictions(problem, _usual_policies(problem))
            facts["recommendation"] = _recommend(problem, predictions)
        facts["predictions"] = [msgspec.structs.asdict(each) for each in predictions.values()]
        facts["warnings"] = _warnings(problem, predictions) + advice
    return facts


def _usual_policies(problem: Problem) -> dict[str, PolicySettings]:
    """Those that would suit the problem, and are not among the chosen ones."""
    policies = dict(problem.policies)
    sigma = problem.first_policy.sigma
    for description in built_in().values():
        for label, usual in description.simulator.usual.items():
            policy = msgspec.structs.replace(usual, sigma=sigma)
            if sigma is not None and description.needs.bounded_rewards(policy):
                continue
            if problem.is_private and not description.can.be_private:
                continue
            is_new = label not in policies and policy not in policies.values()
            can_mix = graph_facts(problem, policy, problem.graph)["lambda2"] is not None
            can_weigh = description.can.weigh_sites or problem.weights.name == "equal"
            if is_new and can_weigh and (can_mix or not description.needs.mixing):
                policies[label] = policy
    return {label: each for label, each in policies.items() if label not in problem.policies}


def _predictions(problem: Problem, others: dict[str, PolicySettings]) -> dict[str, _Forecast]:
    """For the chosen policies that can be predicted, and then for the others."""
    forecasts = {}
    for label, policy in (problem.policies | others).items():
        if predict := find_policy(policy).simulator.predict:
            forecast = _of_counting if problem.counts_whole(policy) else _of_playing
            forecasts[label] = forecast(problem, label, job_of(problem, policy), predict)
    return forecasts


def _of_counting(problem: Problem, label: str, job: Job, predict: _Predict) -> _Forecast:
    """A log that is summed at once has no horizon to meet, and loses no reward."""
    rows, messages, *_ = predict(job)
    to_decide = None if rows is None else round(messages)
    return _Forecast(label, rows, rows, rows is not None, round(messages), to_decide, 0.0)


def _of_playing(problem: Problem, label: str, job: Job, predict: _Predict) -> _Forecast:
    if problem.table is not None and problem.is_logged:
        job = replace(job, rewards=_StandIns.of(problem.table))
    slots, messages, regret, to_decide, test = predict(job)
    is_in_time = slots is not None and slots <= job.horizon
    if to_decide is None and slots is not None and not is_in_time:
        to_decide = predict(replace(job, horizon=slots)).messages
    elif to_decide is None:
        to_decide = messages
    return _Forecast(
        policy=label,
        decided_at=slots,
        requests_to_decision=None if slots is None else round(slots * float(job.rates.sum())),
        within_horizon=is_in_time,
        messages=round(messages),
        messages_to_decide=None if slots is None else round(to_decide),
        regret=round(regret * problem.scale.width, 3),
        test=test,
    )


def _warnings(problem: Problem, predictions: dict[str, _Forecast]) -> list[str]:
    horizon, warnings = problem.scenario.mesh.horizon, list(problem.caveats)
    for label, policy in problem.policies.items():
        if label not in predictions:
            warnings.append(f"there is no prediction for {label}; simulate measures it")
            continue
        if not find_policy(policy).claims.aims_to_decide(policy) or problem.counts_whole(policy):
            continue
        slots = predictions[label].decided_at
        if slots is not None and is_once(problem.draw):
            warnings += _shortage(problem, label, slots)
        if slots is None:
            warnings.append(
                f"{label} is unlikely ever to decide: the best arms are tied or nearly so"
            )
        elif slots * _MARGIN > horizon:
            verdict = "is unlikely to" if slots > horizon else "may not"
            warnings.append(
                f"the horizon is too short: {label} {verdict} decide in {horizon:,} slots,"
                f" as it needs about {float(f'{slots:.2g}'):,.0f}"
            )
    return warnings


def _shortage(problem: Problem, label: str, slots: int) -> list[str]:
    """A warning if some site's log would be used up before this many slots."""
    assert problem.table is not None
    needed, rows = slots * problem.rates, problem.table.sizes.sum(axis=1)
    site = int((needed / rows).argmax())
    if needed[site] <= rows[site]:
        return []
    return [
        f"the log is likely to run out: to decide, {label} needs about"
        f" {float(f'{needed[site]:.2g}'):,.0f} rewards from {problem.sites[site]}, which has"
        f" {rows[site]:,}"
    ]


def _verdict(problem: Problem) -> tuple[str, list[str]]:
    """With its warnings. Under guardrails, the certified arm need not have the best mean."""
    policy = problem.first_policy
    (trial,) = find_policy(policy).simulator.run(job_of(problem, policy), range(1))
    if (view := trial.view) is None or view.decided_at is None:
        text = "The whole log certifies no arm. A run says what holds it back."
    else:
        text = f"The whole log certifies {problem.arms[view.leader]}."
    if harmful := [problem.arms[arm] for arm in harmful_in(view)]:
        text += f" A guardrail rules out {listing(harmful)}."
    return text, wide_range_in_words(problem) if view and view.needs_more else []


def _recommend(problem: Problem, predictions: dict[str, _Forecast]) -> str:
    if not predictions:
        return "Nothing can be predicted for these settings; simulate measures them."
    cheapest = min(predictions.values(), key=lambda each: each.regret).policy
    advice = f"To lose the least reward, use --policy '{cheapest}'."
    slots = {
        label: each.decided_at for label, each in predictions.items() if each.decided_at is not None
    }
    if not slots:
        able = [
            label
            for label, policy in (problem.policies | _usual_policies(problem)).items()
            if "tolerance" in (each := find_policy(policy)).parameters.flags
            and each.claims.aims_to_decide(policy)
        ]
        remedy = f"; give --policy '{able[0]}' a --tolerance" if able else ""
        return f"{advice} No policy can part the best arms{remedy}."
    soonest = min(slots, key=slots.__getitem__)
    enough = float(f"{3 * slots[soonest]:.1g}")
    is_tight = 2 * slots[soonest] > problem.scenario.mesh.horizon
    longer = f" --horizon {enough:.0f}" if is_tight else ""
    return f"{advice} To certify the answer soonest, use --policy '{soonest}'{longer}."
