"""Tests by betting that one sum exceeds another. docs/guarantees.md has the proofs.

For ξ ≥ −1 and 0 ≤ x < 1, exp(xξ − ψ(x)ξ²) ≤ 1 + xξ (Fan, Grama and Liu 2015). So a gambler who
bets λ on an observed ``advantage``, and pays a cost of ψ for each squared residual, holds the
wealth exp(λ·advantage − cost). While the true advantage is at most zero, the chance that this
wealth ever reaches 1/δ is at most δ. The best λ is unknown, so the stake is spread over a grid.

Arrays of costs have the bets on their last axis, and any shape before it.
"""

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._stats.arrays import Floats
from meshbandit._stats.residuals import KNOTS

_NEWTON_STEPS = 5
_KNOT_SQUARES = np.where(KNOTS, KNOTS**2, 1)


def psi(stakes: Floats) -> Floats:
    """ψ(x) = −ln(1 − x) − x, which is infinite from x = 1 on.

    >>> psi(np.array([0.0, 0.5, 1.0])).round(3).tolist()
    [0.0, 0.193, inf]
    """
    allowed = stakes < 1
    safe = np.where(allowed, stakes, 0)
    return np.where(allowed, -np.log1p(-safe) - safe, np.inf)


def log_sum_exp(terms: Floats) -> Floats:
    """ln Σ exp(terms) over the last axis. On small input it is far quicker than scipy's."""
    largest = np.maximum(terms.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        result: Floats = largest + np.log(np.exp(terms - largest[..., None]).sum(axis=-1))
    return result


class Bets:
    """A fixed grid of bets, each with its part of one unit of wealth. By default parts are equal.

    >>> bets = Bets([0.4, 0.2, 0.1])
    >>> costs = bets.costs(squares=np.array(25.0), scale=2.0)
    >>> margin = bets.margin(costs, threshold=3.0)
    >>> round(float(margin), 1), round(float(bets.log_wealth(margin, costs)), 6)
    (32.9, 3.0)
    """

    def __init__(self, sizes: ArrayLike, parts: ArrayLike | None = None) -> None:
        self.sizes: Floats = np.asarray(sizes, np.float64)
        weights = np.ones_like(self.sizes) if parts is None else np.asarray(parts, np.float64)
        with np.errstate(divide="ignore"):
            self.log_parts: Floats = np.log(weights / weights.sum())

    def __len__(self) -> int:
        return len(self.sizes)

    def costs(self, squares: Floats, scale: Floats | float = 1.0) -> Floats:
        """What each bet pays for residuals in [−1, 1] that enter the advantage times ``scale``.

        ``squares`` is the sum of their squares. A bet that one residual could have ruined is lost,
        at an infinite cost, even where ``squares`` is zero.
        """
        prices = psi(self.sizes * np.asarray(scale)[..., None])
        is_lost = np.isinf(prices)
        return np.where(is_lost, np.inf, np.where(is_lost, 0, prices) * squares[..., None])

    def exact_costs(self, squares: Floats, scale: Floats) -> Floats:
        """What each bet pays on an arm as the winner, and as the loser, on an axis before the bets.

        ``squares`` is by knot, as in ``Residuals``. The same bets are lost as in ``costs``.
        """
        stakes = self.sizes * scale[..., None]
        is_lost = stakes >= 1
        stakes = np.where(is_lost, 0, stakes)[..., None]
        entered = stakes * KNOTS
        prices = np.where(KNOTS, (entered - np.log1p(entered)) / _KNOT_SQUARES, stakes**2 / 2)
        sides = np.stack([squares, squares[..., ::-1]], axis=-2)
        return np.where(is_lost[..., None, :], np.inf, sides @ prices.swapaxes(-1, -2))

    def log_wealth(self, advantage: Floats, costs: Floats) -> Floats:
        """The log of the wealth over all bets. It rejects at level δ when it reaches ln(1/δ)."""
        return log_sum_exp(self.log_parts + self.sizes * advantage[..., None] - costs)

    def margin(self, costs: Floats, threshold: Floats | float) -> Floats:
        """The advantage at which the log wealth reaches the threshold: half an interval's width.

        The log wealth is convex, so Newton's method stays above the root, and the margin is valid
        however early it stops. It is infinite where every bet is lost.
        """
        levels = self.log_parts - costs - np.asarray(threshold)[..., None]
        is_lost = np.asarray(np.isinf(levels).all(axis=-1))
        levels = np.where(is_lost[..., None], -1.0, levels)
        margin = (-levels / self.sizes).min(axis=-1)
        for _ in range(_NEWTON_STEPS):
            wealths = np.exp(levels + self.sizes * margin[..., None])
            total = wealths.sum(axis=-1)
            margin = margin - np.log(total) * total / (wealths @ self.sizes)
        return np.where(is_lost, np.inf, margin)
