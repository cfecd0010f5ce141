"""Reads ``--drift``, such as ``daily[day=1000,by=0.1]+change[at=5000,arm=b,by=0.2]``.

Each part is a shape in time. ``by`` times the shape is added to the means of the named arm and
site, or of all. The traffic of that site, or of each, is multiplied by 1 + ``traffic`` times it.
"""

import re
from collections.abc import Sequence
from math import ceil
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from meshbandit._base import InputError, limits, suggestion
from meshbandit._config import Scale
from meshbandit._inputs.tables import RewardTable
from meshbandit._policies import Drift
from meshbandit._stats import Floats, Integers
from meshbandit_coordinator._scenario.policy_specs import split_spec

_STEPS_A_DAY, _TREND_STEPS = 24, 100
_MOST_MEANS = 5_000_000  # Over all steps, sites and arms.
_DAY_SECONDS = 86_400
_EXAMPLES = "daily[day=10000,by=0.1,traffic=0.5], trend[by=0.1] or change[at=5000,arm=NAME,by=0.1]"


class _Part(Struct, kw_only=True):
    """What every shape has."""

    by: Annotated[float, Meta(ge=-1e300, le=1e300)] = 0.0
    traffic: Annotated[float, Meta(ge=-1, le=1_000)] = 0.0
    arm: str | None = None
    site: str | None = None

    def edges(self, horizon: int) -> Floats:
        """The slots after which the shape takes a new value."""
        raise NotImplementedError

    def shape(self, slots: Floats, horizon: int, lags: Floats) -> Floats:
        """By slot and lag. A lag is a share of a day."""
        raise NotImplementedError


class _Daily(_Part, kw_only=True):
    """A sine wave. Means rise and fall together, and the sites' traffic peaks one after another."""

    day: Annotated[int, Meta(ge=2, le=limits.HORIZON)]
    traffic: Annotated[float, Meta(ge=-1, le=1)] = 0.0

    def edges(self, horizon: int) -> Floats:
        return np.arange(0, horizon, max(self.day / _STEPS_A_DAY, 1))

    def shape(self, slots: Floats, horizon: int, lags: Floats) -> Floats:
        return np.sin(2 * np.pi * (slots[:, None] / self.day - lags))


class _Trend(_Part, kw_only=True):
    """A straight line from 0 at the start to 1 at the horizon."""

    def edges(self, horizon: int) -> Floats:
        return np.linspace(0, horizon, _TREND_STEPS + 1)

    def shape(self, slots: Floats, horizon: int, lags: Floats) -> Floats:
        return np.minimum(slots[:, None] / horizon, 1) + 0 * lags


class _Change(_Part, kw_only=True):
    """0 up to a slot, and 1 after it."""

    at: Annotated[int, Meta(ge=0, le=limits.HORIZON)]

    def edges(self, horizon: int) -> Floats:
        return np.array([self.at], float)

    def shape(self, slots: Floats, horizon: int, lags: Floats) -> Floats:
        return (slots[:, None] > self.at) + 0 * lags


_KINDS: dict[str, type[_Part]] = {"daily": _Daily, "trend": _Trend, "change": _Change}


class DriftSpec:
    """The parts of a spec, checked against the table that they change."""

    def __init__(self, text: str, table: RewardTable, scale: Scale, horizon: int) -> None:
        self._table, self._horizon = table, horizon
        self._unit = (-1 if scale.minimize else 1) / scale.width
        self._parts = [self._read(part) for part in re.split(r"(?<=\])\s*\+", text)]
        days = {part.day for part in self._parts if isinstance(part, _Daily)}
        if len(days) > 1:
            raise InputError("--drift: all daily cycles must have the same day")
        self.day: int | None = days.pop() if days else None
        steps = ceil(horizon / max(self.day / _STEPS_A_DAY, 1)) if self.day else _TREND_STEPS
        if steps * table.means.size > _MOST_MEANS:
            raise InputError(
                f"--drift: {steps:,} steps of {table.means.size:,} means are more than"
                f" {_MOST_MEANS:,}; give a longer day, a shorter horizon or a smaller table"
            )

    @property
    def moves_traffic(self) -> bool:
        return any(part.traffic for part in self._parts)

    def steps(self, rates: Floats, is_weighted: bool) -> Drift:
        """The whole run, for sites that serve requests at these rates before any drift."""
        cuts = np.concatenate([part.edges(self._horizon) for part in self._parts])
        edges: Integers = np.union1d(np.rint(cuts), [0, self._horizon]).astype(np.int64)
        means, rates = self._at((edges[:-1] + edges[1:]) / 2, rates)
        weights = rates + 1e-300 if is_weighted else np.ones_like(rates)
        overall = np.einsum("ts,tsa->ta", weights / weights.sum(axis=1, keepdims=True), means)
        gaps = overall.max(axis=1, keepdims=True) - overall
        return Drift(edges, rates, gaps, means, _DAY_SECONDS / self.day if self.day else 0.0)

    def final_means(self, rates: Floats, is_weighted: bool) -> Floats:
        """The global means that hold when the run ends, over a whole day if there is a cycle."""
        hours = (np.arange(_STEPS_A_DAY) + 0.5) / _STEPS_A_DAY
        means, rates = self._at(self._horizon + hours * (self.day or 1), rates)
        weights = rates if is_weighted else np.ones_like(rates)
        if not weights.any():
            raise InputError("--drift leaves no site with any traffic")
        final: Floats = np.einsum("ts,tsa->a", weights / weights.sum(), means)
        return final

    def _at(self, slots: Floats, rates: Floats) -> tuple[Floats, Floats]:
        """Means by slot, site and arm, and rates by slot and site. Means stay within the range."""
        table = self._table
        means, factors = np.tile(table.means, (len(slots), 1, 1)), np.ones((len(slots), len(rates)))
        lags = np.arange(len(rates)) / len(rates)
        for part in self._parts:
            sites, arms = _chosen(table.sites, part.site), _chosen(table.arms, part.arm)
            level = part.shape(slots, self._horizon, np.zeros(1))[..., None]
            means += part.by * self._unit * level * np.outer(sites, arms)
            factors *= 1 + part.traffic * sites * part.shape(slots, self._horizon, lags)
        return np.clip(means, 0, 1), rates * factors

    def _read(self, text: str) -> _Part:
        place = f"--drift {text.strip()}"
        kind, values = split_spec(text, "--drift")
        if kind not in _KINDS:
            raise InputError(f"{place}: write it as {_EXAMPLES}, and join several with +")
        known = _KINDS[kind].__struct_fields__
        if unknown := sorted(values.keys() - known):
            raise InputError(f"{place}: no setting {unknown[0]!r}; {suggestion(unknown[0], known)}")
        try:
            part = msgspec.convert(values, _KINDS[kind], strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{place}: {error}; write it as {_EXAMPLES}") from None
        if not (part.by or part.traffic):
            raise InputError(f"{place} changes nothing; give it by or traffic, as in {_EXAMPLES}")
        for name, names in ((part.arm, self._table.arms), (part.site, self._table.sites)):
            if name is not None and name not in names:
                raise InputError(f"{place}: {name!r} is not known; {suggestion(name, names)}")
        if isinstance(part, _Change) and part.at >= self._horizon:
            raise InputError(f"{place}: slot {part.at:,} is not before the horizon")
        if part.arm and part.traffic:
            raise InputError(f"{place}: traffic belongs to sites, and cannot be given for an arm")
        return part


def _chosen(names: Sequence[str], name: str | None) -> Floats:
    return np.array([name in (None, each) for each in names], float)
