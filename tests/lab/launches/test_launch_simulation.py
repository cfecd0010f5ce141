"""Served experiments, simulated: how often they err, and how many requests they need."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.launches import cases, errors, requests
from meshbandit._policies.split import Evidence
from meshbandit._stats import KNOTS, Residuals
from meshbandit._stats.betting import Bets
from meshbandit_lab._launches import DAY_SECONDS, Visitors


def mean_requests(case, trials):
    return cases.requests_of(cases.outcomes(case, trials)).mean()


@pytest.mark.parametrize("trials", [0, pytest.param(errors.TRIALS, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", errors.SITUATIONS)
@pytest.mark.timeout(1_800)
def test_errors_stay_within_the_bound(name, trials):
    """The quick version allows for luck, and finds only gross faults."""
    situation = errors.SITUATIONS[name]()
    found = situation.erring(trials or (5 if "segments" in name else 15))
    print(name, dict(found))
    assert max(found.values(), default=0) <= (situation.allowed * trials or 2)


@pytest.mark.parametrize("name", errors.SITUATIONS)
def test_each_situation_shows_errors_when_the_test_is_too_bold(name, monkeypatch):
    situation, margin = errors.SITUATIONS[name](), Bets.margin
    if situation.experiment.rules.launch:
        monkeypatch.setattr(Bets, "margin", lambda *given: 0.2 * margin(*given))
    else:
        monkeypatch.setattr(Residuals, "squares", property(lambda _: np.zeros((2, len(KNOTS)))))
    assert situation.erring(4)


def test_letting_an_arm_drop_others_before_it_is_safe_would_drop_the_right_one(monkeypatch):
    def trials_that_dropped_it():
        case = cases.guarded(0.015, first_period=5_000, growth=0.25)
        looks = (case.run(np.random.default_rng(trial)) for trial in range(12))
        return sum(any(1 in evidence.dropped for evidence in each) for each in looks)

    assert trials_that_dropped_it() == 0
    monkeypatch.setattr(Evidence, "_challengers", lambda _, each: np.argsort(-each.scores)[:2])
    assert trials_that_dropped_it() >= 4


def test_an_arm_that_triples_the_errors_is_stopped_at_once_and_the_next_best_wins():
    case = cases.guarded(0.03, first_period=1_000, growth=0.3, per_day=50_000, min_duration=604_800)
    for evidence in cases.outcomes(case, 4):
        assert evidence.winner == 1 and evidence.harmful[2].requests < 30_000
        assert evidence.seconds >= 7 * DAY_SECONDS * 0.999


def test_a_covariate_saves_requests_at_each_of_several_sites_and_a_useless_one_costs_none():
    sites = [cases.shoppers([1, 1.2], 1.0, 10 * (1 + seed), seed) for seed in range(2)]
    known = Visitors.mixed(sites, [2, 1])
    noise = np.random.default_rng(0).standard_cauchy(known.covariates.shape)
    helped, useless, plain = (
        mean_requests(cases.experiment(visitors, [cases.amount(500)], growth=0.2), 15)
        for visitors in (known, *(replace(known, covariates=each) for each in (noise, noise[:0])))
    )
    assert helped < 0.8 * plain and useless < 1.1 * plain


def test_a_segment_that_disagrees_is_found():
    groups = [Visitors.of_rates(rates) for rates in ([0.2, 0.26], [0.4, 0.2])]
    case = cases.experiment(Visitors.mixed(groups, [5, 1], as_segments=True), growth=0.5)
    evidence = case.outcome(np.random.default_rng(0))
    found = [evidence.exception(totals, 3) for totals in evidence.measures.segments]
    assert (evidence.winner, found) == (1, [None, 0])


@pytest.mark.long
@pytest.mark.timeout(1_800)
@pytest.mark.parametrize("row", requests.REVENUE_TARGETS)
def test_revenue_needs_no_more_requests_than_its_target(shared_data, row):
    assert (
        mean_requests(requests.revenue(shared_data, *row), 1_000) <= requests.REVENUE_TARGETS[row]
    )


@pytest.mark.long
@pytest.mark.timeout(1_800)
@pytest.mark.parametrize("errors", requests.GUARDRAIL_TARGETS)
def test_guardrails_give_the_right_arm_in_no_more_requests_than_their_target(errors):
    results = cases.outcomes(cases.guarded(errors, first_period=500), 300)
    assert cases.requests_of(results).mean() <= requests.GUARDRAIL_TARGETS[errors]
    assert sum(each.winner != (1 if errors >= 0.015 else 2) for each in results) <= 15
