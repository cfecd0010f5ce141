"""How often a launch decision from a whole log is wrong."""

import numpy as np
import pytest

from meshbandit._config import Launch, Margin, Metric, Scale, Segment
from meshbandit._inputs.tables.covariates import cut
from meshbandit._policies.split.evidence import Rules
from meshbandit._policies.split.whole.answer import answer_from, findings_at
from meshbandit._policies.split.whole.parts import log_part
from meshbandit._stats import Moments, SiteLog

RULES = Rules(delta=0.05)
GOAL = Metric("goal", "goal", Scale())


@pytest.fixture(params=[60, pytest.param(2_000, marks=pytest.mark.long)])
def trials(request):
    """A generator for each trial."""
    return np.random.default_rng(26).spawn(request.param)


def assert_rare(errors):
    print(f"{sum(errors)} errors in {len(errors)} trials")
    assert sum(errors) <= RULES.delta * len(errors)


def hits(random, visitors, chances, size=1.0):
    """One stratum, in which a visitor's value is `size` or 0."""
    counts = np.broadcast_to(visitors, (1, len(chances)))
    wins = random.binomial(counts, chances)
    return Moments.of(counts, wins * size, wins * np.square(size))


def site_log(*metrics, segments=()):
    return SiteLog(metrics, np.zeros((len(metrics), 2, metrics[0].counts.shape[1])), segments)


def view_of(launch, *logs):
    total = sum(log_part(at, len(logs), log, None, launch) for at, log in enumerate(logs))
    return answer_from(total, len(logs), logs[0].excess.shape[-1], RULES, launch).view


def misses(contrast, mean, base):
    """Whether the interval of the difference or that of the ratio lacks the truth."""
    _, low, high = contrast.difference
    _, least, most = contrast.ratio or (None, None, np.inf)
    return not (low <= mean - base <= high and (least or 0) <= mean / base <= most)


@pytest.mark.parametrize("lift", [1, 1.5])
def test_skewed_arms_are_not_parted_and_their_lifts_are_covered(trials, lift):
    """One arm makes a tenth of the sales at ten times the price."""
    launch, errors = Launch((GOAL,), control=0), []
    for random in trials:
        view = view_of(launch, site_log(hits(random, 4_000, [0.05, 0.005 * lift], [0.1, 1])))
        is_wrong = view.decided_at is not None and (lift == 1 or view.leader == 0)
        errors.append(is_wrong or misses(view.launch.contrasts[0][1], 0.005 * lift, 0.005))
    assert_rare(errors)


# The chances of a success in each arm, given the covariate and the time. All average to one half.
COVARIATES = {
    "useless": lambda x, time: (0.5, 0.5),
    "telling": lambda x, time: (x, x),
    "changes its meaning": lambda x, time: (np.where(time < 0.5, x, 1 - x),) * 2,
    "opposite in the arms": lambda x, time: (x > 0.5, x <= 0.5),
}


@pytest.mark.parametrize("kind", COVARIATES)
def test_no_covariate_parts_tied_arms(trials, kind):
    """It has many ties and missing values, and the rows are sorted by arm."""
    launch, errors, size = Launch((GOAL,), control=0, covariates=("x",)), [], 4_000
    for random in trials:
        arm, (x, time, luck) = np.sort(random.integers(2, size=size)), random.random((3, size))
        values = 1.0 * (luck < np.choose(arm, COVARIATES[kind](x, time)))
        parts = cut(np.where(x < 0.1, -np.inf, x.round(1))[:, None], arm, 2)
        cells, values = (2 * parts + arm)[parts >= 0], values[parts >= 0]
        sums = (np.bincount(cells, each).reshape(-1, 2) for each in (None, values, values))
        errors.append(view_of(launch, site_log(Moments.of(*sums))).decided_at is not None)
    assert_rare(errors)


def guarded(margin):
    errors = Metric("errors", "errors", Scale(minimize=True), margin=margin)
    return Launch((GOAL, errors), control=0)


def guarded_view(random, margin, errors, visitors=60_000):
    goal = hits(random, visitors, [0.04, 0.046, 0.052, 0.041])
    return view_of(guarded(margin), site_log(goal, hits(random, visitors, 1 - np.array(errors))))


@pytest.mark.parametrize("margin", [Margin(0.005), Margin(0.5, is_relative=True)])
def test_harm_at_the_margin_is_not_called_safe_nor_half_of_it_harmful(trials, margin):
    """The best arm is at the margin, so the one to ship is the second, which is at half of it."""
    errors = []
    for random in trials:
        view = guarded_view(random, margin, [0.01, 0.0125, 0.015, 0.015])
        is_wrong = view.decided_at is not None and view.leader != 1
        errors.append(is_wrong or bool({2, 3} & {*view.launch.safe}) or view.left_at[1] > 0)
    assert_rare(errors)


@pytest.mark.parametrize("margin", [Margin(0.005), Margin(0.5, is_relative=True)])
@pytest.mark.parametrize(("rate", "winner"), [(0.01, 2), (0.03, 1)])
def test_a_large_log_certifies_the_best_safe_arm(margin, rate, winner):
    view = guarded_view(np.random.default_rng(0), margin, [0.01, 0.01, rate, 0.01], 200_000)
    assert (view.leader, bool(view.decided_at)) == (winner, True)
    assert view.launch.harmful == ({2: 1} if winner == 1 else {})


def exceptions(random, chances):
    """Three sites, each with 20 segments. The chances are by segment and arm."""
    launch = Launch((GOAL,), segments=tuple(Segment("kind", str(at)) for at in range(20)))
    by_site = [
        [hits(random, 30 * (at + 1), each) for at, each in enumerate(chances)] for _ in "abc"
    ]
    logs = [site_log(sum(own[1:], own[0]), segments=tuple(own)) for own in by_site]
    view = view_of(launch, *logs)
    at_sites = (findings_at(log, view, 3, RULES, launch).exception for log in logs)
    return view.launch.exceptions, [arm for arm in at_sites if arm is not None]


def test_twenty_segments_of_tied_arms_have_no_exception(trials):
    chances = np.repeat(np.linspace(0.02, 0.98, 20)[:, None], 3, axis=1)
    assert_rare([any(exceptions(random, chances)) for random in trials])


def test_one_segment_in_twenty_is_found():
    chances = np.tile([0.5, 0.4, 0.4], (20, 1))
    chances[7, 2] = 0.7
    assert exceptions(np.random.default_rng(0), chances) == ({7: 2}, [])
