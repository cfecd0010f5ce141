"""One site's part of the count, as whole numbers that are added over the sites.

A cell is one arm in one stratum of one site. A site's weight is shared among its strata by their
visitors, and a stratum's weight is shared equally among the rows of each of its cells.

What depends on rewards is added to the same places by every site, so only the mesh's sums show.
What depends on sizes alone goes to a place of the site's own, where the others put zero: the bound
needs the greatest weight of a row, and a sum cannot give a maximum.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from meshbandit._config import Launch, Scale
from meshbandit._stats import Floats, Integers, Moments, SiteLog

# A sum is written in fixed point, as digits to the base 2⁴⁸ with two of them after the point. Those
# of 32,768 sites can be added in 64 bits, exactly and in any order. Digits are added apart, so
# a total also shows the carries between them.
_DIGIT_BITS, _DIGITS, _FRACTION_BITS = 48, 5, 96
_PER_ARM = 2 * _DIGITS + 1

ONE_REWARD = Launch.of_reward(Scale())
"""Stands in where no launch is declared. Only a guardrail's scale plays a part in the count."""


@dataclass(frozen=True, eq=False)
class MeshLog:
    """The sum of all sites' parts. Weights are shares of the mesh, and so add up to 1."""

    means: Floats  # By arm.
    variances: Floats  # By arm, an estimate of the variance of its mean.
    visitors: Integers  # By arm.
    whole: float  # What the sites' weights added up to as they gave them.
    weights: Floats  # By site.
    # By site and arm, of the cell whose rows weigh most:
    row_weights: Floats
    strata: Integers
    rows: Integers


@dataclass(frozen=True, eq=False)
class LaunchLog:
    """The same for a launch."""

    metrics: list[MeshLog]
    excess: Floats  # By metric and arm, what clipping took off the mean.
    segments: dict[int, MeshLog]  # By place, those in which some site has every arm.


def part_length(sites: int, arms: int, launch: Launch | None) -> int:
    return sum(_lengths(sites, arms, launch or ONE_REWARD))


def _deciding_length(sites: int, arms: int) -> int:
    return _PER_ARM * arms + sites * (1 + 3 * arms)


def _lengths(sites: int, arms: int, launch: Launch) -> list[int]:
    """Of the deciding metric's part, all that is added for the metrics, and each segment's part."""
    plain = _deciding_length(sites, arms)
    return [plain, (4 * len(launch.metrics) - 2) * arms * _DIGITS] + [plain] * len(launch.segments)


def log_part(
    site: int, sites: int, log: SiteLog, weight: float | None, launch: Launch | None
) -> Integers:
    """All that a site adds. In a segment it has the share of its weight that the visitors have."""
    deciding, is_cut = log.metrics[0], bool(launch and launch.covariates)
    first = site_part(site, sites, deciding, weight, is_cut=is_cut)
    weight = deciding.total_count if weight is None else weight
    sums = [row for each in log.metrics[1:] for row in _sums(each, weight, is_cut=is_cut)]
    numbers = np.concatenate([*sums, weight * log.excess.ravel()])
    segments = (
        site_part(site, sites, each, weight * each.total_count / deciding.total_count)
        if each.total_count
        else np.zeros_like(first)
        for each in log.segments
    )
    return np.concatenate((first, np.ravel([*map(_digits, numbers)]), *segments))


def site_part(
    site: int, sites: int, log: Moments, weight: float | None = None, *, is_cut: bool = False
) -> Integers:
    """The part of the site with this index, from its rewards in [0, 1] by stratum and arm.

    With no `weight` the site weighs as much as it has visitors. For equal weights give each site 1.
    """
    visitors = log.counts.astype(np.int64)
    if not visitors.size or visitors.min() < 1:
        raise ValueError("every stratum needs a visitor of every arm")
    arms, weight = visitors.shape[1], float(log.counts.sum()) if weight is None else weight
    # The bound on the variance takes a cell's rows in pairs, and an odd one out costs a little.
    padded = _row_weights(log, weight) * np.sqrt(visitors / np.maximum(visitors - visitors % 2, 1))
    heaviest = padded.argmax(axis=0), np.arange(arms)

    shared = [
        [*_digits(mean), *_digits(variance), count]
        for mean, variance, count in zip(
            *_sums(log, weight, is_cut=is_cut), visitors.sum(axis=0), strict=True
        )
    ]
    # Only zeros are added to a site's own places, so a float can travel there as its bits.
    own = np.zeros((sites, 1 + 3 * arms), np.int64)
    floats = np.abs(np.concatenate(([weight], padded[heaviest])))
    own[site] = np.concatenate((floats.view(np.int64), heaviest[0], visitors[heaviest]))
    return np.concatenate((np.array(shared, np.int64).ravel(), own.ravel()))


def _row_weights(log: Moments, weight: float) -> Floats:
    weights: Floats = weight * log.counts.sum(axis=1, keepdims=True) / log.counts.sum() / log.counts
    return weights


def _sums(log: Moments, weight: float, *, is_cut: bool) -> tuple[Floats, Floats]:
    """By arm, the weighted sum and an estimate of its variance.

    Where the strata were cut by covariates, their mix is a matter of luck too. What that adds to
    the variance of a gap is at most twice that of each arm's lead over the average of all arms.
    """
    counts, row_weights = log.counts, _row_weights(log, weight)
    # One row shows nothing of the variance, so it gets the greatest that there can be.
    spread = np.maximum(log.squares - log.sums**2 / counts, 0) / np.maximum(counts - 1, 1)
    variances = (row_weights**2 * counts * np.where(counts > 1, spread, 0.25)).sum(axis=0)
    if is_cut:
        shares, means = counts.sum(axis=1) / counts.sum(), log.sums / counts
        leads = means - means.mean(axis=1, keepdims=True)
        variances += 2 * weight**2 * (shares @ (leads - shares @ leads) ** 2) / counts.sum()
    return (row_weights * log.sums).sum(axis=0), variances


def read_launch_total(
    total: Integers, sites: int, arms: int, launch: Launch, absent: int = 0
) -> LaunchLog:
    """Raises ValueError for numbers that no parts of all but ``absent`` sites add up to."""
    lengths, others = _lengths(sites, arms, launch), len(launch.metrics) - 1
    if len(total) != sum(lengths) or total.min() < 0:
        raise ValueError("these are not the sums of the run's metrics and segments")
    first, digits, *segments = np.split(total, np.cumsum(lengths)[:-1])
    deciding = read_total(first, sites, arms, absent)
    numbers = np.array([*map(_number, digits.reshape(-1, _DIGITS))]).reshape(-1, 2, arms)
    sums, excess = np.split(numbers / deciding.whole, [others])
    metrics = [
        replace(deciding, means=means, variances=variances / deciding.whole)
        for means, variances in sums
    ]
    by_place = {place: _read(each, sites, arms) for place, each in enumerate(segments)}
    present = {place: each for place, each in by_place.items() if each is not None}
    return LaunchLog([deciding, *metrics], excess[:, 0] - excess[:, 1], present)


def read_total(total: Integers, sites: int, arms: int, absent: int = 0) -> MeshLog:
    """Raises ValueError for numbers that no parts of all but ``absent`` sites add up to."""
    if len(total) != _deciding_length(sites, arms) or total.min() < 0:
        raise ValueError(f"these are not the sums of {sites} sites and {arms} arms")
    log = _read(total, sites, arms)
    if log is None or log.rows.all(axis=1).sum() != sites - absent:
        raise ValueError("a site's part is missing from the sums, or no site has any weight")
    return log


def _read(total: Integers, sites: int, arms: int) -> MeshLog | None:
    """None if no site has any weight."""
    shared = total[: _PER_ARM * arms].reshape(arms, _PER_ARM)
    own = total[_PER_ARM * arms :].reshape(sites, -1)
    weights = own[:, 0].copy().view(np.float64)
    row_weights, strata, rows = np.split(own[:, 1:], 3, axis=1)
    if not 1e-150 < (whole := float(weights.sum())) < 1e150:  # It will be squared.
        return None
    sums = np.array([_number(each[:_DIGITS]) for each in shared])
    if sums.max() > 2 * whole:  # Rewards are at most 1, and their sums are rounded.
        raise ValueError("these sums are more than their weights allow")
    return MeshLog(
        means=sums / whole,
        variances=np.array([_number(each[_DIGITS:-1]) for each in shared]) / whole**2,
        visitors=shared[:, -1],
        whole=whole,
        weights=weights / whole,
        row_weights=row_weights.copy().view(np.float64) / whole,
        strata=strata,
        rows=rows,
    )


def _digits(number: float) -> list[int]:
    """Rounded up, lowest digit first."""
    scaled = math.ceil(math.ldexp(number, _FRACTION_BITS))
    if scaled >> (_DIGIT_BITS * _DIGITS):
        raise ValueError("a site's weight is too large; only the weights' proportions matter")
    return [(scaled >> (_DIGIT_BITS * place)) % 2**_DIGIT_BITS for place in range(_DIGITS)]


def _number(digits: Integers) -> float:
    scaled = sum(int(digit) << (_DIGIT_BITS * place) for place, digit in enumerate(digits))
    return math.ldexp(scaled, -_FRACTION_BITS)
