"""The paper's bounds: as printed, and against what drrb does."""

from math import inf, log, sqrt

import numpy as np
import pytest
from scipy.special import rel_entr
from support import DATA, problem_of

from meshbandit import InputError
from meshbandit_lab import bounds, simulate

GAPS = [0.25, 0, 0.5]
SIZE = {"agents": 4, "horizon": 1_000}
GRAPH = {"diameter": 2, "lambda2": 0.5}
LOG = log(1_000)
# By hand, with K = 3, Q = 2, Σ 1/Δ = 6 and ΣΔ = 0.75.


def test_theorem_1():
    assert bounds.regret_upper_bound(GAPS, **SIZE, **GRAPH) == pytest.approx(
        (24 * LOG + 2.25 + 64 + 1, 96 * LOG + 9 + 256 + 1)
    )
    assert bounds.regret_upper_bound(GAPS, **SIZE, **GRAPH, q=1).individual == pytest.approx(
        24 * LOG + 2.25 + 32 + 1
    )


def test_corollary_1():
    assert bounds.mixing_free_upper_bound(GAPS, **SIZE, diameter=2) == pytest.approx(
        (24 * LOG + 1_536 + 2.25 + 1, 96 * LOG + 6_144 + 9 + 1)
    )


def test_corollary_2():
    assert bounds.gap_free_upper_bound(3, **SIZE, **GRAPH) == pytest.approx(
        (8 * sqrt(750 * LOG) + 9 + 96 + 1, 8 * sqrt(12_000 * LOG) + 36 + 384 + 1)
    )


def test_theorem_2():
    bound = bounds.communication_upper_bound(GAPS, **SIZE, **GRAPH)
    assert bound == pytest.approx(768 * LOG + 1_536 + 36)


def test_theorems_3_and_4():
    assert bounds.regret_lower_bound(GAPS, **SIZE) == pytest.approx((0.75 * LOG, 3 * LOG))
    assert bounds.round_robin_lower_bound(GAPS, **SIZE) == pytest.approx((3 * LOG, 12 * LOG))


def test_a_tie_for_best_leaves_communication_unbounded():
    tied = [0, 1e-16, 0.5]
    assert bounds.communication_upper_bound(tied, **SIZE, **GRAPH) == inf
    assert bounds.round_robin_lower_bound(tied, **SIZE).group == pytest.approx(4 * LOG)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"gaps": [0.1, 0.2]}, "0 for the best"),
        ({"gaps": [0, -0.1]}, "gaps"),
        ({"gaps": [0, 40]}, "gaps"),
        ({"gaps": [0, float("nan")]}, "gaps"),
        ({"gaps": [[0, 0.1]]}, "gaps"),
        ({"gaps": []}, "gaps"),
        ({"lambda2": 1}, "lambda2"),
        ({"agents": 0}, "agents"),
        ({"horizon": 0}, "horizon"),
        ({"q": -1}, "q must"),
    ],
)
def test_impossible_terms_are_refused(change, word):
    with pytest.raises(InputError, match=word):
        bounds.regret_upper_bound(**{"gaps": GAPS, **SIZE, **GRAPH, **change})


def assert_under_the_bounds(means, topology, horizon, trials):
    settings = {"means": str(means), "topology": topology, "horizon": horizon}
    result = simulate(**settings, trials=trials, workers=1)["drrb"]
    summary, gaps = result.summary(), problem_of(**settings).gaps
    terms = {name: summary[name] for name in ("agents", "horizon")}
    terms |= {name: summary["graph"][name] for name in ("diameter", "lambda2")}
    regret, bound = result.regret[..., -1], bounds.regret_upper_bound(gaps, **terms)
    assert (summary["decided_trials"], summary["wrong_trials"]) == (trials, 0)
    # Within a factor of ten as well, so that a bound which is too large cannot pass.
    assert bound.individual / 10 < regret.max() <= bound.individual
    assert regret.sum(axis=1).max() <= bound.group
    assert 0 < result.sends.max() <= bounds.communication_upper_bound(gaps, **terms)


@pytest.mark.parametrize(
    ("table", "topology", "horizon", "trials"),
    [("ten-arms.csv", "ring:4", 10**5, 8), ("ring32.csv", "ring:2", 10**6, 1)],
)
def test_drrb_stays_under_theorems_1_and_2(table, topology, horizon, trials):
    assert_under_the_bounds(DATA / table, topology, horizon, trials)


def test_drrb_stays_under_theorems_1_and_2_on_real_means(shared_data):
    assert_under_the_bounds(shared_data / "means" / "classifiers.csv", "ring:4", 10**6, 2)


@pytest.mark.parametrize("means", [(0.5, 0.45, 0.3), (0.05, 0.04, 0.0), (1.0, 0.9, 0.6)])
def test_the_certificate_bound_is_the_best_over_a_grid_of_shares(means):
    def kl(p, q):
        return rel_entr(p, q) + rel_entr(1 - p, 1 - q)

    first, second = np.meshgrid(*[np.linspace(0.001, 0.999, 999)] * 2)
    inside = first + second < 0.9995
    lead, rivals = first[inside], (second[inside], 1 - (first + second)[inside])
    rates = []
    for share, mean in zip(rivals, means[1:], strict=True):
        pooled = (lead * means[0] + share * mean) / (lead + share)
        rates.append(lead * kl(means[0], pooled) + share * kl(mean, pooled))
    expected = kl(0.05, 0.95) / np.minimum(*rates).max()
    assert bounds.certificate_lower_bound(means, 0.05) == pytest.approx(expected, rel=0.005)


def test_no_number_of_samples_certifies_one_arm_of_a_tie():
    assert bounds.certificate_lower_bound([0.2, 0.5, 0.5], 0.05) == np.inf
