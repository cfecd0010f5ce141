"""What ``meshbandit check`` says: the problem in figures, and what each policy would cost."""

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from meshbandit._base import limits
from meshbandit._policies import PaperRadius, TightRadius
from meshbandit._protocol import PolicySettings
from meshbandit_coordinator._membership import graph_facts
from meshbandit_coordinator._scenario import Problem
from meshbandit_lab._simulation.lockstep import batch_context
from meshbandit_lab._simulation.tally import simulate_tally
from meshbandit_lab._simulation.trial import Job

_MOST_TRIALS, _TRIAL_CELLS = 15, 50_000
_MARGIN = 1.25  # Runs scatter around the prediction, so a horizon needs some room.
_DECIDE = "tally[goal=decide]"


def describe(problem: Problem) -> dict[str, Any]:
    graph, scale = problem.graph, problem.scale
    degrees = np.bincount(graph.arcs[:, 1], minlength=len(graph.sites))
    facts: dict[str, Any] = {
        "format": 1,
        "agents": len(problem.sites),
        "arms": len(problem.arms),
        "horizon": problem.horizon,
        "graph": {
            **graph_facts(problem, next(iter(problem.policies.values())), graph),
            "nodes": len(graph.sites),
            "directed": graph.directed,
            "least_degree": int(degrees.min()),
            "greatest_degree": int(degrees.max()),
        },
        "best_arm": None,
        "predictions": [],
        "recommendation": None,
        "warnings": [],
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
        predictions = {
            label: _predict(problem, label, policy) for label, policy in _policies(problem).items()
        }
        facts["predictions"] = list(predictions.values())
        facts["warnings"] = _warnings(problem, predictions)
        facts["recommendation"] = _recommend(problem, list(predictions.values()))
    return facts


def _policies(problem: Problem) -> dict[str, PolicySettings]:
    """The chosen policies that can decide, then the usual ones that they are not."""
    policies = {
        label: each for label, each in problem.policies.items() if each.name in ("drrb", "tally")
    }
    usual = {
        "drrb": PolicySettings("drrb"),
        "drrb[radius=tight]": PolicySettings("drrb", radius="tight"),
        "tally": PolicySettings("tally"),
        _DECIDE: PolicySettings("tally", goal="decide"),
    }
    can_mix = graph_facts(problem, usual["drrb"], problem.graph)["lambda2"] is not None
    for label, policy in usual.items():
        is_new = label not in policies and policy not in policies.values()
        if is_new and (can_mix or policy.name == "tally"):
            policies[label] = policy
    return policies


def _predict(problem: Problem, label: str, policy: PolicySettings) -> dict[str, Any]:
    job = Job.of(problem, policy)
    slots, messages, regret = (_drrb if policy.name == "drrb" else _tally)(job)
    return {
        "policy": label,
        "decided_at": slots,  # None: not within the greatest horizon.
        "within_horizon": slots is not None and slots <= job.horizon,
        "messages": round(messages),  # Up to the decision or the horizon, like the regret.
        "messages_to_decide": None
        if slots is None
        else round(_cost_to_decide(job, slots, messages)),
        "regret": round(regret * problem.scale.width, 3),
    }


def _cost_to_decide(job: Job, slots: int, messages: float) -> float:
    if slots <= job.horizon:
        return messages
    return (_drrb if job.policy.name == "drrb" else _tally)(replace(job, horizon=slots))[1]


def _drrb(job: Job) -> tuple[int | None, float, float]:
    """Where the real elimination test would first hold if every estimate were exact."""
    needed = _drrb_samples(job)
    slots = float(needed.sum())
    longer = job
    for _ in range(3):  # δ falls with the horizon, so a longer run needs a little longer still.
        if job.horizon < slots <= limits.HORIZON:
            longer = replace(longer, horizon=ceil(slots))
            slots = float(_drrb_samples(longer).sum())
    low, high = 0.0, float(needed.max())
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if np.minimum(needed, middle).sum() <= job.horizon else (low, middle)
        )
    regret = float(np.minimum(needed, low) @ job.gaps)
    return ceil(slots) if slots <= limits.HORIZON else None, low * len(job.graph.arcs), regret


def _drrb_samples(job: Job) -> Any:
    context = batch_context(job, np.arange(1))
    kind = TightRadius if job.policy.radius == "tight" else PaperRadius
    radius, top = kind(context, job.policy, job.consensus_error, 1.0), job.means.max(keepdims=True)
    needed = np.full(job.arms, float(limits.HORIZON))
    for samples in np.unique(np.geomspace(1, limits.HORIZON, 2_800).astype(np.int64)).tolist():
        waiting = np.flatnonzero((needed == limits.HORIZON) & (job.gaps > 0))
        if not len(waiting):
            break
        worse = radius.worse(job.means[waiting], top, samples, np.array(1))
        needed[waiting[worse]] = samples + job.graph.diameter + 1
    best = job.means.argmax()
    needed[best] = np.delete(needed, best).max()
    return needed


def _tally(job: Job) -> tuple[int | None, float, float]:
    """From a few simulated trials, which take well under a second whatever the horizon."""
    trials = range(max(1, min(_MOST_TRIALS, _TRIAL_CELLS // (job.agents * job.arms))))
    within = simulate_tally(job, trials)
    is_open = any(each.view is None or each.view.decided_at is None for each in within)
    unhurried = simulate_tally(replace(job, horizon=limits.HORIZON), trials) if is_open else within
    slots = np.median([(each.view and each.view.decided_at) or np.inf for each in unhurried])
    messages = float(np.mean([each.messages for each in within]))
    regret = float(np.mean([each.regret[:, -1].mean() for each in within]))
    return ceil(slots) if slots <= limits.HORIZON else None, messages, regret


def _warnings(problem: Problem, predictions: dict[str, dict[str, Any]]) -> list[str]:
    horizon, warnings = problem.scenario.horizon, list(problem.caveats)
    for label, policy in problem.policies.items():
        if label not in predictions:
            warnings.append(f"there is no prediction for {label}; simulate measures it")
            continue
        if policy.name == "tally" and policy.goal == "reward":
            continue
        slots = predictions[label]["decided_at"]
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


def _recommend(problem: Problem, predictions: list[dict[str, Any]]) -> str:
    cheapest = min(predictions, key=lambda each: each["regret"])["policy"]
    advice = f"To lose the least reward, use --policy '{cheapest}'."
    deciding = [each for each in predictions if each["decided_at"] is not None]
    if not deciding:
        return (
            f"{advice} No policy can part the best arms; give --policy '{_DECIDE}' a --tolerance."
        )
    soonest = min(deciding, key=lambda each: each["decided_at"])
    enough = float(f"{3 * soonest['decided_at']:.1g}")
    longer = f" --horizon {enough:.0f}" * (soonest["decided_at"] * 2 > problem.scenario.horizon)
    return f"{advice} To certify the answer soonest, use --policy '{soonest['policy']}'{longer}."
