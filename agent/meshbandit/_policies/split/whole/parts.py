"""One site's part of the count, as whole numbers that are added over the sites.

A cell is one arm in one stratum of one site. A site's weight is shared among its strata by their
visitors, and a stratum's weight is shared equally among the rows of each of its cells.

What depends on rewards is added to the same places by every site, so only the mesh's sums show.
What depends on sizes alone goes to a place of the site's own, where the others put zero: the bound
needs the greatest weight of a row, and a sum cannot give a maximum.
"""

import math
from dataclasses import dataclass

import numpy as np

from meshbandit._stats import Floats, Integers, Moments

# A sum is written in fixed point, as digits to the base 2⁴⁸ with two of them after the point. Those
# of 32,768 sites can be added in 64 bits, exactly and in any order.
_DIGIT_BITS, _DIGITS, _FRACTION_BITS = 48, 5, 96
_PER_ARM = 2 * _DIGITS + 1


@dataclass(frozen=True, eq=False)
class MeshLog:
    """The sum of all sites' parts. Weights are shares of the mesh, and so add up to 1."""

    means: Floats  # By arm.
    variances: Floats  # By arm, an estimate of the variance of its mean.
    visitors: Integers  # By arm.
    weights: Floats  # By site.
    # By site and arm, of the cell whose rows weigh most:
    row_weights: Floats
    strata: Integers
    rows: Integers


def part_length(sites: int, arms: int) -> int:
    return _PER_ARM * arms + sites * (1 + 3 * arms)


def site_part(site: int, sites: int, log: Moments, weight: float | None = None) -> Integers:
    """The part of the site with this index, from its rewards in [0, 1] by stratum and arm.

    With no `weight` the site weighs as much as it has visitors. For equal weights give each site 1.
    """
    visitors, sums, squares = log.counts.astype(np.int64), log.sums, log.squares
    if not visitors.size or visitors.min() < 1:
        raise ValueError("every stratum needs a visitor of every arm")
    counts, arms = log.counts, visitors.shape[1]
    weight = float(counts.sum()) if weight is None else weight
    row_weights = weight * counts.sum(axis=1, keepdims=True) / counts.sum() / counts
    # One row shows nothing of the variance, so it gets the greatest that there can be.
    spread = np.maximum(squares - sums**2 / counts, 0) / np.maximum(counts - 1, 1)
    variances = row_weights**2 * counts * np.where(visitors > 1, spread, 0.25)
    # The bound on the variance takes a cell's rows in pairs, and an odd one out costs a little.
    padded = row_weights * np.sqrt(counts / np.maximum(visitors - visitors % 2, 1))
    heaviest = padded.argmax(axis=0), np.arange(arms)

    shared = [
        [*_digits(mean), *_digits(variance), count]
        for mean, variance, count in zip(
            (row_weights * sums).sum(axis=0),
            variances.sum(axis=0),
            visitors.sum(axis=0),
            strict=True,
        )
    ]
    # Only zeros are added to a site's own places, so a float can travel there as its bits.
    own = np.zeros((sites, 1 + 3 * arms), np.int64)
    floats = np.abs(np.concatenate(([weight], padded[heaviest])))
    own[site] = np.concatenate((floats.view(np.int64), heaviest[0], visitors[heaviest]))
    return np.concatenate((np.array(shared, np.int64).ravel(), own.ravel()))


def read_total(total: Integers, sites: int, arms: int, absent: int = 0) -> MeshLog:
    """Raises ValueError for numbers that no parts of all but ``absent`` sites add up to."""
    if len(total) != part_length(sites, arms) or total.min() < 0:
        raise ValueError(f"these are not the sums of {sites} sites and {arms} arms")
    shared = total[: _PER_ARM * arms].reshape(arms, _PER_ARM)
    own = total[_PER_ARM * arms :].reshape(sites, -1)
    weights = own[:, 0].copy().view(np.float64)
    row_weights, strata, rows = np.split(own[:, 1:], 3, axis=1)
    whole = float(weights.sum())
    if not 0 < whole < math.inf or rows.all(axis=1).sum() != sites - absent:
        raise ValueError("a site's part is missing from the sums, or no site has any weight")
    return MeshLog(
        means=np.array([_number(each[:_DIGITS]) for each in shared]) / whole,
        variances=np.array([_number(each[_DIGITS:-1]) for each in shared]) / whole**2,
        visitors=shared[:, -1],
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
