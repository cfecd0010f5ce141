"""Reasons to doubt an answer, which show in what became of the sites' choices and rewards.

A site finds them in its own counts, for its status and its log. The coordinator finds them in all
sites' counts, for the result.
"""

from collections.abc import Iterable, Iterator
from math import log
from typing import NamedTuple

import numpy as np

from meshbandit._base import counted, listing
from meshbandit._config import ExperimentConfig
from meshbandit._mesh.messages import Estimates, RewardChange, RewardCounts
from meshbandit._results.counts import add_counts
from meshbandit._stats import Floats, confidence, resized

_NOTABLE_SHARE, _NOTABLE_COUNT = 0.05, 5
_MISSING_FALSE_ALARMS = 0.001


class Alarm(NamedTuple):
    """A warning, with its kind and its arms for programs."""

    kind: str
    arms: tuple[str, ...]
    text: str


def reward_alarms(
    config: ExperimentConfig,
    sites: Iterable[tuple[str, RewardCounts]],
    view: Estimates | None,
    *,
    weighs_by_traffic: bool,
) -> list[Alarm]:
    """``sites`` has the name and the counts of each site that is known."""
    arms = len(config.arms)
    sites = [(name, counts.with_arms(arms)) for name, counts in sites]
    total = add_counts((counts for _, counts in sites), arms)
    alarms = [alarm for name, counts in sites for alarm in _at_site(config, name, counts)]
    means = None if view is None else _means(config, view)
    if view is not None and means is not None and sites:
        if any(any(counts.shift) for _, counts in sites):
            shifts = _shifts([counts for _, counts in sites], weighs_by_traffic)
            alarms += _out_of_range(config, total, view.leader, means, shifts)
        if total.timeouts[view.leader]:
            alarms += _timed_out(config, total, view.leader, means)
    alarms += _flattered(config, total, view.leader if view else None, means)
    return [*_harmful(config, view), *alarms, *_missing_differs(config, total)]


def arms_by_kind(alarms: Iterable[Alarm]) -> dict[str, list[str]]:
    """The arms that each kind of alarm names."""
    kinds: dict[str, list[str]] = {}
    for alarm in alarms:
        kinds[alarm.kind] = list(dict.fromkeys([*kinds.get(alarm.kind, ()), *alarm.arms]))
    return kinds


def equal_weights_warning(policy: str, unused: float, whose: str) -> str:
    """For a live policy that takes the same number of samples from every site."""
    return (
        f"{policy} weighs all sites equally, so the slowest sets the pace, and {unused:.1%} of"
        f" {whose} requests went unused. To count every request once, use --weights traffic"
    )


def _harmful(config: ExperimentConfig, view: Estimates | None) -> Iterator[Alarm]:
    metrics = dict(enumerate(config.launch.metrics if config.launch else ()))
    for arm, place in view.launch.harmful.items() if view and view.launch else ():
        if arm < len(config.arms) and place in metrics:
            name = config.arms[arm]
            text = f"{name} is harmful on the guardrail {metrics[place].name}, and has been stopped"
            yield Alarm("harmful", (name,), text)


def _changed(config: ExperimentConfig, site: str, change: RewardChange) -> Alarm:
    name, show = config.arms[change.arm], config.scale.from_unit
    found = (
        f"the rewards of {name} have changed at {site}: {change.count:,} recent ones averaged"
        f" {show(change.recent):.3g}, and the earlier ones {show(change.earlier):.3g}"
    )
    if change.rival is None:
        advice = (
            "The estimates and any certificate assume no change, so do not rely on them. Start"
            " again, and use --policy split if rewards follow the clock"
        )
        return Alarm("contradicted", (name,), f"{found}. {advice}")
    rival, mean = config.arms[change.rival], f"{show(change.rival_mean):.3g}"
    if change.is_rival_tried:
        advice = (
            f"{rival} now does better there, with {mean}. The gaps and any certificate are about"
            f" all requests so far, so {name} may lead only on its past. Mend or retire it, or"
            " start a new experiment"
        )
        return Alarm("contradicted", (name,), f"{found}. {advice}")
    advice = (
        f"That is worse than the {mean} of {rival}, which is no longer tried. Unless all arms have"
        f" got worse, {name} is no longer the best there. Look for a fault in it, or start a new"
        " experiment with --watch, which goes on trying the others"
    )
    return Alarm("fallen", (name,), f"{found}. {advice}")


def _at_site(config: ExperimentConfig, site: str, counts: RewardCounts) -> Iterator[Alarm]:
    names = config.arms
    yield from (_changed(config, site, change) for change in counts.changes)
    if counts.mismatched:
        arms = tuple(names[arm] for arm in counts.mismatched)
        yield Alarm(
            "share_mismatch",
            arms,
            f"{site} has not drawn {listing(arms)} as often as the shares say, so the gaps may be"
            " wrong. That is a fault in meshbandit, or in the site's journal",
        )
    if untracked := sum(counts.untracked):
        yield Alarm(
            "over_limit",
            (),
            f"{site} was past its limit on waiting choices or keys, and left"
            f" {counted(untracked, 'choice')} and {counted(counts.ignored.untracked, 'reward')}"
            " untracked. If sites are weighted by traffic, it has too little weight. Give it"
            " --state, or shorten --reward-window or --sticky-for",
        )
    for arm in np.flatnonzero(counts.abandoned).tolist():
        if counts.rewarded[arm]:
            what = f"{counted(counts.abandoned[arm], 'sample')} of it failed in every try, and got"
        else:
            what = "no measurement of it succeeded, so it was skipped and got"
        text = f"{names[arm]} fails at {site}: {what} the worst value of the range"
        yield Alarm("failing", (names[arm],), text)


def _means(config: ExperimentConfig, view: Estimates) -> Floats | None:
    """Each arm's mean, or -inf if it is retired or unknown. None if the leader has no rival."""
    means = resized(np.array(view.means[: len(config.arms)], float), len(config.arms), np.nan)
    means[list(config.retired)] = np.nan
    means[np.isnan(means)] = -np.inf
    is_known = np.isfinite(means)
    return (
        means if view.leader < len(means) and is_known[view.leader] and is_known.sum() > 1 else None
    )


def _shifts(sites: list[RewardCounts], weighs_by_traffic: bool) -> Floats:
    """How far refused and clipped values would move each arm's mean over these sites."""
    sizes = np.array([np.add(site.rewarded, site.imputed) for site in sites], float)
    weights = sizes if weighs_by_traffic else np.sign(sizes)
    moved = (weights * [site.shift for site in sites]).sum(axis=0)
    shifts: Floats = moved / np.maximum(weights.sum(axis=0), 1)
    return shifts


def _out_of_range(
    config: ExperimentConfig, total: RewardCounts, leader: int, means: Floats, shifts: Floats
) -> Iterator[Alarm]:
    measured, names, show = means + shifts, config.arms, config.scale.from_unit
    overtakes = (measured > measured[leader]) & (shifts > shifts[leader])
    if overtakes.any():
        rival = int(np.where(overtakes, measured, -np.inf).argmax())
        values = sum(total.refused[arm] + total.clipped[arm] for arm in (leader, rival))
        yield Alarm(
            "out_of_range",
            (names[leader],),
            f"{names[leader]} leads only because {counted(values, 'value')} outside --range"
            f" {config.scale} went refused or clipped. Taken as measured, {names[rival]} is better,"
            f" with a mean of about {show(measured[rival]):.4g} against"
            f" {show(measured[leader]):.4g}. Widen --range, or compare with --threshold",
        )


def _timed_out(
    config: ExperimentConfig, total: RewardCounts, leader: int, means: Floats
) -> Iterator[Alarm]:
    """A cost that timed out may be any size, so no lead is safe from a greater share of them."""
    scale, names = config.scale, config.arms
    shares = np.divide(total.timeouts, np.maximum(np.add(total.timeouts, total.rewarded), 1))
    rivals = np.flatnonzero(np.isfinite(means) & (shares < shares[leader]))
    if not (scale.of_means.minimize and len(rivals)):
        return
    kept = (1 - shares) * np.where(np.isfinite(means), means, 0)
    # The reward that timeouts would need to have for each rival to draw level.
    levels = (kept[rivals] - kept[leader]) / (shares[leader] - shares[rivals])
    yield Alarm(
        "timed_out",
        (names[leader],),
        f"{names[leader]} may lead only because {shares[leader]:.1%} of its measurements timed"
        f" out and were left out. If timeouts stand for more than"
        f" {scale.from_unit(min(1.0, levels.max())):.4g}, {names[rivals[levels.argmax()]]} is"
        " better. Raise --pull-timeout and --range, or return a value before the timeout",
    )


def _flattered(
    config: ExperimentConfig, total: RewardCounts, leader: int | None, means: Floats | None
) -> Iterator[Alarm]:
    """Name the arms that may look better than they are, because bad rewards went unrecorded.

    That is the leader if its lead could be all due to them, and any arm that loses at least twice
    the share that the others do. A missing reward replaced by the worst value flatters nothing.
    """
    missing = np.subtract(total.missing, total.defaulted)
    doubtful = np.maximum(missing, total.refused) + total.clipped_bad
    settled = np.maximum(total.missing, total.refused) + total.rewarded
    for arm in np.flatnonzero(doubtful).tolist():
        share = doubtful[arm] / max(settled[arm], 1)
        others = (doubtful.sum() - doubtful[arm]) / max(settled.sum() - settled[arm], 1)
        stands_out = doubtful[arm] >= _NOTABLE_COUNT and share >= max(_NOTABLE_SHARE, 2 * others)
        could_lose = (
            arm == leader
            and means is not None
            and means[arm] * (1 - share) < np.delete(means, arm).max()
        )
        is_skipped = total.abandoned[arm] and not total.rewarded[arm]
        if (stands_out or could_lose) and not is_skipped:
            yield Alarm(
                "flattered",
                (config.arms[arm],),
                f"{config.arms[arm]} may look better than it is: {share:.1%} of its rewards were"
                " missing, refused or clipped at the bad end",
            )


def _missing_differs(config: ExperimentConfig, total: RewardCounts) -> Iterator[Alarm]:
    """Rewards that are dropped must go missing regardless of the arm. A pending one still may."""
    if total.missing == total.imputed:
        return
    dropped = np.subtract(total.missing, total.imputed).astype(float)
    tracked = np.subtract(total.served, total.untracked) - total.abandoned
    arms = np.flatnonzero(tracked > 0)
    if len(arms) < 2:
        return
    threshold = log(len(config.arms) / _MISSING_FALSE_ALARMS)
    most = dropped + total.pending()
    low, high = confidence.bernoulli_interval(dropped[arms], most[arms], tracked[arms], threshold)
    if low.max() > high.min():
        often, seldom = arms[low.argmax()], arms[high.argmin()]
        yield Alarm(
            "missing_differs",
            (config.arms[often],),
            f"rewards go missing more often for {config.arms[often]}"
            f" ({dropped[often] / tracked[often]:.1%}) than for {config.arms[seldom]}"
            f" ({dropped[seldom] / tracked[seldom]:.1%}), so leaving them out may bias the answer."
            " Report failures as the worst value, or set --default-reward",
        )
