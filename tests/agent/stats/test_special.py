"""The agent's own special functions, against scipy's."""

import numpy as np
from scipy import special

from meshbandit._stats.gamma import log_beta
from meshbandit._stats.special import relative_entropy, wright_omega

RANDOM = np.random.default_rng(0)
SCIPY_VALUES = [
    (1.5, 3.25, -1.9935517251022565),
    (10, 1, -2.302585092994046),
    (31, 44, -51.38159623191809),
    (150.5, 7.25, -29.447385071694058),
    (573.8, 1.2, -7.70832022134482),
    (900, 40.5, -167.89978115009671),
    (6000000.0, 1.25, -19.607359396453894),
]


def test_log_beta_is_within_the_allowance_that_the_bernoulli_interval_makes_for_it():
    first, second = 10 ** RANDOM.uniform(0, 13, (2, 100_000))
    first[:100], second[:100] = np.divmod(np.arange(100), 10) + np.ones((2, 1))
    error = np.abs(log_beta(first, second) - special.betaln(first, second))
    assert (error <= 1e-14 * (first + second)).all()


def test_log_beta_has_the_very_bits_that_seeded_runs_got_from_scipy():
    """The values are scipy 1.17's, one from each branch. Other releases of it round otherwise."""
    first, second, expected = np.transpose(SCIPY_VALUES)
    assert log_beta(first, second).tolist() == expected.tolist()


def test_wright_omega_solves_its_equation_from_tiny_to_huge():
    values = np.concatenate([np.linspace(-60, 60, 10_001), np.geomspace(60, 1e12, 100)])
    np.testing.assert_allclose(wright_omega(values), special.wrightomega(values), rtol=5e-14)


def test_relative_entropy_keeps_its_digits_where_the_shares_are_close():
    other = RANDOM.uniform(1e-12, 1, 10_000)
    share = other * np.exp(RANDOM.normal(size=10_000) * np.geomspace(1e-12, 10, 10_000))
    share[:10] = 0
    expected = special.rel_entr(share, other)
    np.testing.assert_allclose(relative_entropy(share, other), expected, rtol=1e-14)
