"""Tally's test that one arm's global mean exceeds another's. docs/guarantees.md has the proof.

A gambler stakes on every sample of the first arm being high, and on every sample of the second
being low. If the two arms carry equal stakes in all, their common level cancels, and the wealth
grows only if their means differ. It is a function of each arm's totals, so it needs no history.
"""

import numpy as np

from meshbandit._stats import Floats, Moments, betting, relative_entropy

# A bet is a size, and a centre from which rewards are measured: 0, ½, 1, or each site's own mean.
# The fixed ones suit rates near them, and need no samples to be learned. Small sizes, which find
# small gaps, get less of the wealth: with their many samples, a larger handicap matters less.
_SIZES = 0.95 * 0.6 ** np.arange(28)
_SIZE_PARTS = (np.arange(len(_SIZES)) + 4.0) ** -2
_CENTRES = (0.0, 0.5, 1.0)
_OWN_CENTRE_PART = 3  # Each fixed centre has 1.

# The arm with more samples needs a smaller stake on each. Each column is one pair of stakes, as
# shares of a bet's size. Counts in any other ratio are served by two neighbouring columns.
_SHARES = [0, 1 / 16, 1 / 4, 1 / 2, 1, 1, 1, 1, 1]
_STAKES = np.array([_SHARES, _SHARES[::-1]])  # For the first arm, and for the second.
_PARTS_FOR_EQUAL_COUNTS = np.eye(len(_SHARES))[len(_SHARES) // 2]
_PARTS_FOR_ANY_COUNTS = np.array([0.3, 0.3, 0.12, 0.08, 0.1, 0.04, 0.02, 0.02, 0.02])


class PairTest:
    """Valid for any counts, but with ``equal_counts`` all its wealth is staked on equal ones.

    >>> high, low = (Moments(*np.array([[900.0], [wins], [225]])) for wins in (500, 400))
    >>> test = PairTest(equal_counts=True, uses_deviations=True)
    >>> test.log_wealth(high, low).round(1).tolist(), bool(test.log_wealth(low, high) < 0)
    ([7.3], True)
    """

    def __init__(self, *, equal_counts: bool, uses_deviations: bool) -> None:
        stake_parts = _PARTS_FOR_EQUAL_COUNTS if equal_counts else _PARTS_FOR_ANY_COUNTS
        self._stake_parts = np.maximum(stake_parts, np.finfo(float).tiny)
        sizes = [_SIZES / max(centre, 1 - centre) for centre in _CENTRES]
        parts = [_SIZE_PARTS] * len(_CENTRES)
        prices = [_prices(size, centre) for size, centre in zip(sizes, _CENTRES, strict=True)]
        if uses_deviations:
            sizes.append(_SIZES)
            parts.append(_OWN_CENTRE_PART * _SIZE_PARTS)
            prices.append(_prices(_SIZES, None))
        self._bets = betting.Bets(np.concatenate(sizes), np.concatenate(parts))
        self._prices = np.concatenate(prices, axis=-1).reshape(-1, len(self._bets))

    def log_wealth(self, high: Moments, low: Moments, allowance: float = 0.0) -> Floats:
        """The evidence that the mean of ``high``, with the allowance, exceeds that of ``low``.

        Each has an entry for every pair to be tested, and its squares are deviations from means.
        """
        count = np.minimum(high.counts, low.counts)
        advantage = count * (high.sums / high.counts - low.sums / low.counts + allowance)
        blend = _blend(count / high.counts - count / low.counts)
        totals = np.array([(arm.sums, arm.counts - arm.sums, arm.squares) for arm in (high, low)])
        amounts = np.einsum("atp,pc->pact", totals, blend)  # Pair, arm, column, total.
        costs = amounts.reshape(len(count), len(self._prices)) @ self._prices
        handicap = relative_entropy(blend, self._stake_parts).sum(axis=-1)
        result: Floats = self._bets.log_wealth(advantage, costs) - handicap
        return result


def _prices(sizes: Floats, centre: float | None) -> Floats:
    """What each bet pays for a unit of reward, of shortfall from 1, and of deviation.

    The axes are the arm, the column of stakes, those three, and the bet's size.
    """
    stakes = _STAKES[..., None] * sizes
    nothing = np.zeros_like(stakes)
    if centre is None:
        return np.stack([nothing, nothing, betting.psi(stakes)], axis=2)
    upward = stakes * np.array([1, -1])[:, None, None]
    prices = betting.psi(-upward * (1 - centre)), betting.psi(upward * centre), nothing
    return np.stack(prices, axis=2)


def _blend(differences: Floats) -> Floats:
    """Weights on two neighbouring columns, with which the stakes differ by these amounts."""
    columns = _STAKES[0] - _STAKES[1]
    return np.stack([np.interp(differences, columns, unit) for unit in np.eye(len(columns))], -1)
