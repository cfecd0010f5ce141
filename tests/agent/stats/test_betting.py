"""The inequality behind the bets, and the margins that come from them."""

import numpy as np
import pytest

from meshbandit._stats import betting


def test_the_price_of_a_square_covers_every_residual_from_minus_one_up():
    stakes, residuals = np.linspace(0, 0.999, 200)[:, None], np.linspace(-1, 1, 201)
    wealth = np.exp(stakes * residuals - betting.psi(stakes) * residuals**2)
    assert (wealth <= 1 + stakes * residuals + 1e-12).all()
    assert wealth[:, 0] == pytest.approx(1 - stakes[:, 0])  # No lower price would do.


def test_a_bet_that_could_have_been_ruined_is_lost_even_if_nothing_was_drawn():
    costs = betting.Bets([0.5, 0.25, 0.125]).costs(np.zeros(1), scale=np.array([4.0]))
    assert costs.tolist() == [[np.inf, np.inf, 0.0]]


def test_the_margin_is_where_the_wealth_reaches_the_threshold_and_never_short_of_it():
    bets = betting.Bets(0.4 * 2.0 ** -np.arange(16), parts=np.arange(16))
    costs = bets.costs(np.geomspace(1e-3, 1e9, 50), scale=np.geomspace(1, 1_000, 50))
    wealth = bets.log_wealth(bets.margin(costs, 7.0), costs)
    assert (wealth >= 7 - 1e-9).all() and wealth == pytest.approx(7.0, abs=1e-3)


def test_with_every_bet_lost_nothing_is_shown():
    bets, costs = betting.Bets([0.5, 0.25]), np.full((1, 2), np.inf)
    assert bets.log_wealth(np.array([1e9]), costs)[0] == -np.inf
    assert bets.margin(costs, 3.0)[0] == np.inf
