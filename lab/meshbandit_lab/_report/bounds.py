"""The report's table of the paper's bounds, beside what was measured."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np

from meshbandit._policies import built_in
from meshbandit._stats import Floats
from meshbandit_coordinator._summaries import Result
from meshbandit_lab import bounds
from meshbandit_lab._report.saved import SavedResult
from meshbandit_lab._wording import policy_title


@dataclass(frozen=True)
class BoundRow:
    """A bound or a measurement: regret for one site and for the group, and sends."""

    kind: str  # upper, measured or lower.
    title: str
    individual: float | None = None
    group: float | None = None
    sends: float | None = None


@dataclass(frozen=True)
class BoundTable:
    """The rows from the largest bound to the smallest, and the sentences below them."""

    rows: list[BoundRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def bound_table(saved: SavedResult) -> BoundTable:
    measured = [each for each in saved.results if each.regret]
    if saved.unit_means is None:
        return BoundTable(notes=["The bounds depend on the true means, which are not known here."])
    if len(saved.epochs) > 1:
        return BoundTable(notes=["The bounds are for one fixed graph, and this run had several."])
    horizon = measured[0].basis.horizon if measured else None
    if horizon is None or (saved.summary.results is None and saved.summary.status != "complete"):
        return BoundTable(notes=["The bounds are for a run that has reached its horizon."])
    if saved.instance.weights != "equal" or saved.conditions.drift:
        return BoundTable(notes=["The bounds are for equal weights and means that do not change."])
    if saved.conditions.link_up < 1 or saved.conditions.personal:
        return BoundTable(notes=["The bounds are for a fixed graph and the global best arm."])
    overall = saved.global_means
    gaps, width = np.clip(overall.max() - overall, 0, 1), saved.scale.width
    size = {"agents": len(saved.members), "horizon": horizon}
    sigma = saved.instance.policies[measured[0].policy].sigma
    if sigma is None:
        table = _upper_bounds(saved, gaps, size)
    else:
        table = BoundTable(notes=["The upper bounds are for bounded rewards; these are Gaussian."])
    for result in measured:
        assert result.regret is not None
        title, sends = f"Measured: {policy_title(result.policy)}", result.communication.get("sends")
        regret = result.regret
        table.rows.append(BoundRow("measured", title, regret.individual_mean, regret.group, sends))
    for title, bound in (
        ("Theorem 4: lower bound for round-robin algorithms", bounds.round_robin_lower_bound),
        ("Theorem 3: lower bound for any algorithm", bounds.regret_lower_bound),
    ):
        individual, group = bound(gaps, **size, sigma=sigma or 1.0)
        table.rows.append(BoundRow("lower", title, individual * width, group * width))
    return table


def _upper_bounds(saved: SavedResult, gaps: Floats, size: dict[str, int]) -> BoundTable:
    """For the policy that the theorems are about, or failing that for drrb on the same graph."""
    covered = [each for each in saved.results if _is_covered(saved, each)]
    result = (covered or saved.results)[0]
    lambda2, width = result.graph.lambda2, saved.scale.width
    if lambda2 is None or lambda2 >= 1:
        return BoundTable(notes=["This graph mixes too slowly for the upper bounds to be given."])
    q = saved.instance.policies[result.policy].q if covered else None
    terms: dict[str, Any] = {**size, "diameter": result.graph.diameter, "q": q}
    regrets = {
        "Corollary 1: upper bound without λ₂": bounds.mixing_free_upper_bound(gaps, **terms),
        "Corollary 2: upper bound for any means": bounds.gap_free_upper_bound(
            len(gaps), lambda2=lambda2, **terms
        ),
        "Theorem 1: upper bound on regret": bounds.regret_upper_bound(
            gaps, lambda2=lambda2, **terms
        ),
    }
    rows = [
        BoundRow("upper", title, individual * width, group * width)
        for title, (individual, group) in regrets.items()
    ]
    notes = [
        f"The upper bounds are on the expected regret and sends of {result.policy}, and promise"
        " nothing for any other policy."
        if covered
        else "The upper bounds are for drrb with the paper's radius, δ = 1/T² and no delay, which"
        " was not run here. They are shown for scale."
    ]
    sends = bounds.communication_upper_bound(gaps, lambda2=lambda2, **terms)
    if isfinite(sends):
        rows.append(BoundRow("upper", "Theorem 2: upper bound on communication", sends=sends))
    else:
        notes.append("Theorem 2 gives no bound on communication when arms tie for best.")
    return BoundTable(rows, notes)


def _is_covered(saved: SavedResult, result: Result) -> bool:
    policy, conditions = saved.instance.policies[result.policy], saved.conditions
    description = built_in().get(policy.name)  # A report never imports a user's policy.
    is_papers = description is not None and description.claims.has_paper_bounds(policy)
    is_slowed = conditions.delay or conditions.link_delay or conditions.link_loss
    return is_papers and not is_slowed and conditions.traffic == 1
