"""A finished log, counted once and whole: its error rate, its power, and what it says."""

import math

import numpy as np
import pytest
from scipy import stats

from meshbandit._policies.split.whole import read_total, site_part, verdict_of
from meshbandit._policies.split.whole.bound import deviation_bound, variance_bound
from meshbandit._stats import Moments

TABLES = 2_000


def parts(visitors, sums, squares=None, weights=None):
    """The arguments are by site, stratum and arm."""
    sites, squares = len(visitors), sums if squares is None else squares
    return [
        site_part(
            site,
            sites,
            Moments.of(visitors[site], sums[site], squares[site]),
            weights and weights[site],
        )
        for site in range(sites)
    ]


def judge(total, sites, arms, delta, tolerance=0.0):
    return verdict_of(read_total(total, sites, arms), delta, tolerance)


def verdict(visitors, sums, squares=None, weights=None, delta=0.05, tolerance=0.0):
    total = sum(parts(visitors, sums, squares, weights))
    return judge(total, len(visitors), len(visitors[0][0]), delta, tolerance)


@pytest.mark.parametrize("rate", [0.001, 0.03, 0.2, 0.5, 0.7])
@pytest.mark.parametrize("ratio", [1, 3, 100])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("sites", [1, 4])
def test_a_z_of_three_is_certified(rate, ratio, side, sites):
    successes = np.array([1_200, 1_200 * ratio]) if side < 0 else np.array([1_000, 1_000 * ratio])
    sizes = np.ceil(successes / rate / sites).astype(int) * sites

    def z():
        pooled = successes.sum() / sizes.sum()
        return abs(np.diff(successes / sizes)[0]) / math.sqrt(
            pooled * (1 - pooled) * sum(1 / sizes)
        )

    while z() < 3:
        successes[1] += side
    shares = [[(successes + site) // sites] for site in range(sites)]
    found = verdict([[sizes // sites]] * sites, shares)
    assert successes.min() >= 1_000
    assert (found.is_certified, found.leader) == (True, int(side > 0))


# Each world has visitors by site, stratum and arm, the chances of a reward, its size, and weights.
UNLIKE = np.array([[[0.02], [0.3]], [[0.6], [0.9]], [[0.1], [0.5]]])
RAMP = [[[900, 100], [500, 500]], [[40, 4], [3, 30]], [[2, 1], [7, 5]]]
WORLDS = {
    "10 an arm": ([[[10, 10]]], 0.5, 1, None),
    "300 an arm": ([[[300, 300]]], 0.2, 1, None),
    "8,000 an arm": ([[[8_000, 8_000]]], 0.2, 1, None),
    "a million an arm": ([[[10**6, 10**6]]], 0.03, 1, None),
    "a rare large reward against a steady small one": (
        [[[400, 400]]],
        [0.004, 1],
        [1, 0.004],
        None,
    ),
    "a rare loss, in the smaller arm": ([[[150, 9_000]]], [0.99, 1], [1, 0.99], None),
    "unlike sites and strata": (RAMP, UNLIKE, 1, None),
    "the same with equal weights": (np.multiply(RAMP, 50), UNLIKE, 1, [1, 1, 1]),
    "four arms": ([[[2_000, 500, 2_000, 9_000]]], 0.1, 1, None),
}


@pytest.mark.parametrize("world", WORLDS)
def test_tied_arms_are_certified_in_at_most_a_share_delta(world):
    visitors, chances, size, weights = WORLDS[world]
    random, wrong = np.random.default_rng(24), 0
    for _ in range(TABLES):
        hits = random.binomial(visitors, chances)
        found = verdict(visitors, hits * size, hits * np.square(size), weights)
        wrong += any(gap.low > 0 for gap in found.gaps.values())
    assert wrong <= 0.05 * TABLES


@pytest.mark.parametrize("chance", [0.2, 0.02, 1e-6])
@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5, 0.9])
@pytest.mark.parametrize("rows", [1, 7, 200, 50_000])
def test_both_bounds_hold_for_exact_binomial_tails(rows, rate, chance):
    variance, hits = rows * rate * (1 - rate), np.arange(rows + 1)
    chances = stats.binom.pmf(hits, rows, rate)
    assert chances[hits > rows * rate + deviation_bound(variance, 1, chance)].sum() <= chance
    if rows > 1:
        step = math.sqrt(rows / (rows - rows % 2))
        bounds = [variance_bound(k * (rows - k) / (rows - 1), step, chance) for k in hits.tolist()]
        assert chances[np.less(bounds, variance)].sum() <= chance


def test_arms_are_compared_within_strata():
    found = verdict([[[90_000, 10_000], [50_000, 50_000]]], [[[2_700, 270], [4_000, 3_500]]])
    assert found.means == pytest.approx([0.055, 0.0485])
    assert (found.is_certified, found.leader) == (True, 0)


def test_small_rewards_in_a_wide_range_are_told_apart_by_their_own_variance():
    sums, squares = [[[1_000, 1_060]]], [[[11, 12]]]
    assert verdict([[[100_000, 100_000]]], sums, squares).is_certified
    assert not verdict([[[100_000, 100_000]]], sums).is_certified


def test_the_interval_agrees_with_the_verdict_at_any_tolerance():
    table = [[[8_000, 8_000]]], [[[1_600, 1_680]]]
    found = verdict(*table)
    gap = found.gaps[0]
    assert gap.low < 0 < gap.mean == pytest.approx(0.01) == (gap.low + gap.high) / 2
    assert (found.is_certified, found.held_back_by) == (False, ())
    assert verdict(*table, tolerance=-gap.low * 1.001).is_certified
    assert not verdict(*table, tolerance=-gap.low * 0.999).is_certified


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_site_with_few_rows_costs_little_more_than_its_weight(rows):
    def margin(found):
        return found.gaps[1].high - found.gaps[1].mean

    large, weight = ([[50_000, 50_000]], [[3_000, 2_500]]), 0.002
    alone = verdict([large[0]], [large[1]])
    both = verdict([large[0], [[rows, rows]]], [large[1], [[0, 1]]], weights=[1 - weight, weight])
    assert margin(both) <= margin(alone) + 3 * weight  # Its own gap may be off by 2.


def test_a_thin_arm_does_not_widen_the_gap_between_others():
    found = verdict([[[100_000, 100_000, 60]]], [[[50_000, 48_000, 0]]])
    assert found.is_certified


def test_the_cell_that_holds_an_answer_back_is_named():
    visitors = [[[5_000, 5_000], [5_000, 5_000]], [[5_000, 5_000], [9_997, 3]]]
    found = verdict(visitors, [[[600, 400], [600, 400]], [[600, 400], [1_200, 0]]])
    (cell,) = found.held_back_by
    assert (cell.site, cell.stratum, cell.arm, cell.visitors, cell.site_weight) == (1, 1, 1, 3, 0.5)


@pytest.mark.parametrize(("sizes", "differ"), [([35_090, 28_070], True), ([20_000, 20_400], False)])
def test_sizes_that_differ_beyond_chance_are_noticed(sizes, differ):
    assert verdict([[sizes]], [[[10, 10]]]).sizes_differ == differ


def test_masks_that_cancel_change_no_bit():
    own = parts(RAMP, np.multiply(RAMP, 0.3), np.multiply(RAMP, 0.2), [1e-6, 1, 0])
    masks = np.random.default_rng(0).integers(2**64, size=np.shape(own), dtype=np.uint64)
    masked = np.array(own).view(np.uint64) + masks - np.roll(masks, 1, axis=0)
    total = masked[::-1].sum(axis=0).view(np.int64)
    assert total.tolist() == sum(own).tolist()
    assert judge(total, 3, 2, 0.05).means == pytest.approx([0.3, 0.3])


def test_a_sum_that_no_rewards_could_give_is_refused():
    total = sum(parts(RAMP, RAMP))
    total[:4] = 2**40
    with pytest.raises(ValueError, match="more than their weights"):
        judge(total, 3, 2, 0.05)


def test_a_weight_that_cannot_be_squared_is_refused():
    total = sum(parts(RAMP, RAMP, weights=[0.375] * 3))
    total.view(np.float64)[total.view(np.float64) == 0.375] = 1e200
    with pytest.raises(ValueError, match="weight"):
        judge(total, 3, 2, 0.05)


def test_a_sum_that_lacks_a_site_is_refused():
    with pytest.raises(ValueError, match="missing"):
        judge(sum(parts(RAMP, RAMP)[:2]), 3, 2, 0.05)
