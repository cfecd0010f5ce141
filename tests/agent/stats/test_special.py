"""The agent's own special functions, against scipy's and against exact arithmetic."""

from decimal import Decimal, localcontext

import numpy as np
from scipy import special

from meshbandit._stats.special import relative_entropy, wright_omega

RANDOM = np.random.default_rng(0)


def test_wright_omega_solves_its_equation_from_tiny_to_huge():
    values = np.concatenate([np.linspace(-60, 60, 10_001), np.geomspace(60, 1e12, 100)])
    np.testing.assert_allclose(wright_omega(values), special.wrightomega(values), rtol=5e-14)


def test_relative_entropy_keeps_its_digits_where_the_shares_are_close():
    other = RANDOM.uniform(1e-12, 1, 10_000)
    share = other * np.exp(RANDOM.normal(size=10_000) * np.geomspace(1e-12, 10, 10_000))
    share[:10] = 0
    pairs = zip(map(Decimal, share), map(Decimal, other), strict=True)
    with localcontext(prec=50):  # Older releases of scipy lose these digits.
        expected = [float(p and p * (p / q).ln()) for p, q in pairs]
    np.testing.assert_allclose(relative_entropy(share, other), expected, rtol=1e-14)
