"""The report's heat map of sites by arms, which shows where sites disagree."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meshbandit._results import number
from meshbandit._stats import Flags, Floats
from meshbandit_lab._report.saved import SavedResult

MOST_SITES = 200
SHADES = 8  # On each side of white. The style sheet has a class for each.
_TIE = 1e-12


class Cell(NamedTuple):
    text: str
    shade: int  # From -SHADES to SHADES.
    is_favourite: bool


@dataclass(frozen=True)
class HeatMap:
    """Of the true or measured means against each site's of the best arm, or else of the pulls."""

    of_means: bool
    arms: list[str]
    rows: dict[str, list[Cell]]
    sites: int  # Of which some may not be shown.
    most_better: float  # What the darkest shades stand for, in the user's units.
    most_worse: float
    weights: dict[str, float]  # Each site's part of the whole. Empty if all count alike.


def best_arms(saved: SavedResult) -> list[int]:
    overall = saved.global_means
    return np.flatnonzero(overall >= overall.max() - _TIE).tolist()


def dissenters(saved: SavedResult) -> Flags:
    """The sites at which some other arm beats the best."""
    means = saved.unit_means
    assert means is not None
    differs: Flags = means.max(axis=1) > means[:, best_arms(saved)].max(axis=1) + _TIE
    return differs


def heat_map(saved: SavedResult, arms: list[int]) -> HeatMap | None:
    if saved.unit_means is not None:
        names = [saved.instance.sites[site] for site in saved.members]
        return _of_means(saved, arms, names, saved.unit_means)
    if saved.coverage and (own := saved.coverage.site_means):
        rows = [[means.get(arm) for arm in saved.instance.arms] for means in own.values()]
        return _of_means(saved, arms, list(own), saved.scale.to_unit(np.array(rows, float)))
    return _of_pulls(saved, arms)


def _of_means(saved: SavedResult, arms: list[int], site_names: list[str], means: Floats) -> HeatMap:
    """A mean is NaN where a site has no counted request of the arm."""
    scale = saved.scale
    lead = np.nan_to_num(means - means[:, arms[:1]])
    sites = _thinned(np.argsort(-lead.max(axis=1), kind="stable").tolist())
    shown = lead[np.ix_(sites, arms)]
    better, worse = max(float(shown.max()), 0.0), max(-float(shown.min()), 0.0)
    share = np.where(shown > 0, shown / (better or 1), shown / (worse or 1))
    shades = np.sign(share) * np.ceil(np.abs(share) * SHADES) * (np.abs(shown) > _TIE)
    favourites = lead.argmax(axis=1)
    favourites[lead.max(axis=1) <= _TIE] = arms[0]
    rows = {
        site_names[site]: [
            Cell("", 0, False)
            if np.isnan(value)
            else Cell(number(float(f"{value:.3g}")), int(shade), arm == favourites[site])
            for arm, value, shade in zip(
                arms, scale.from_unit(means[site, arms]).tolist(), row, strict=True
            )
        ]
        for site, row in zip(sites, shades.tolist(), strict=True)
    }
    names = [saved.instance.arms[arm] for arm in arms]
    return HeatMap(
        True, names, rows, len(means), better * scale.width, worse * scale.width, _weights(saved)
    )


def _of_pulls(saved: SavedResult, arms: list[int]) -> HeatMap | None:
    single = saved.summary.single
    pulls = (single and single.pulls) or {}
    totals = {site: total for site, each in pulls.items() if (total := sum(each.values())) > 0}
    if not totals:
        return None
    names, sites = [saved.instance.arms[arm] for arm in arms], list(totals)
    rows = {}
    for site in (sites[place] for place in _thinned(list(range(len(sites))))):
        shares = [pulls[site].get(name, 0) / totals[site] for name in names]
        rows[site] = [Cell(f"{each:.1%}", -int(np.ceil(each * SHADES)), False) for each in shares]
    return HeatMap(False, names, rows, len(sites), 0, 0, _weights(saved))


def _weights(saved: SavedResult) -> dict[str, float]:
    instance, sizes = saved.instance, {}
    if instance.paces is not None and not saved.conditions.drift:
        sizes = {instance.sites[site]: instance.paces[site] for site in saved.members}
    elif saved.coverage and instance.weights != "equal":
        requests = (saved.coverage.site_requests or {}).items()
        sizes = {site: counts.counted for site, counts in requests}
    total = sum(sizes.values())
    return {site: size / total for site, size in sizes.items()} if total else {}


def _thinned(sites: list[int]) -> list[int]:
    """Evenly through the list, so that what is shown is typical of the whole."""
    places = np.linspace(0, len(sites) - 1, min(len(sites), MOST_SITES)).round().astype(int)
    return [sites[place] for place in places]
