"""What a study keeps of its trials, and the statistics that its tables and figures show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import msgspec
import numpy as np

from meshbandit._stats import Floats
from meshbandit_lab._simulation import Simulation


class TrialRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One trial, with its sites averaged. A sweep stores these, so the field names are a format."""

    trial: int
    regret: list[float]  # For each site, at each recorded slot.
    worst_site_regret: float
    messages: int
    decided_at: float | None
    wrong: bool
    requests_to_decision: float | None
    # Format 1 lacks these.
    bytes: int | None = None
    decided_sites: int | None = None
    wrong_sites: int | None = None


def records_of(simulation: Simulation) -> list[TrialRecord]:
    columns = (
        simulation.trial_numbers,
        simulation.regret.mean(axis=1).tolist(),
        simulation.regret[..., -1].max(axis=1).tolist(),
        simulation.messages.tolist(),
        _known(simulation.decided_at),
        simulation.wrong.tolist(),
        _known(simulation.requests_to_decision),
        _known(simulation.bytes, int),
        (simulation.site_arm >= 0).sum(axis=1).tolist(),
        simulation.site_wrong.sum(axis=1).tolist(),
    )
    return [TrialRecord(*fields) for fields in zip(*columns, strict=True)]


def _known(values: Floats, kind: type = float) -> list[Any]:
    return [None if isnan(value) else kind(value) for value in values.tolist()]


@dataclass(frozen=True)
class CaseTrials:
    """The trials of one policy, at one combination of the varied settings."""

    varied: Mapping[str, Any]
    policy: str
    slots: Sequence[int]  # Where regret was recorded.
    records: Sequence[TrialRecord]
    is_personal: bool = False  # Regret is against each site's own best arm.

    def summary_row(self) -> dict[str, Any]:
        records = self.records
        decided = [each for each in records if each.decided_at is not None]
        return {
            **self.varied,
            "policy": self.policy,
            "trials": len(records),
            **_mean_and_error("regret", [each.regret[-1] for each in records]),
            **_mean_and_error("messages", [each.messages for each in records]),
            "decided_trials": len(decided),
            "wrong_trials": sum(each.wrong for each in records),
            **_mean_and_error(
                "requests_to_decision", [each.requests_to_decision for each in decided]
            ),
            **_mean_and_error("bytes", [each.bytes for each in records if each.bytes is not None]),
        }

    def curve_rows(self) -> list[dict[str, Any]]:
        by_slot = np.transpose([each.regret for each in self.records])
        return [
            {
                **self.varied,
                "policy": self.policy,
                "slot": slot,
                **_mean_and_error("regret", values),
            }
            for slot, values in zip(self.slots, by_slot, strict=True)
        ]

    def trial_rows(self) -> list[dict[str, Any]]:
        return [
            {
                **self.varied,
                "policy": self.policy,
                **msgspec.structs.asdict(record),
                "regret": _rounded(record.regret[-1]),
                "worst_site_regret": _rounded(record.worst_site_regret),
            }
            for record in self.records
        ]


def _mean_and_error(name: str, values: Any) -> dict[str, float | None]:
    """A mean needs one trial and its standard error two. Without them they are None."""
    count = len(values)
    return {
        name: _rounded(np.mean(values)) if count else None,
        f"{name}_se": _rounded(np.std(values, ddof=1) / count**0.5) if count > 1 else None,
    }


def _rounded(value: float) -> float:
    """To ten digits, which hides the rounding noise of the sums."""
    return float(f"{value:.10g}")
