"""The masks and the numbers that they hide, with no mesh around them."""

import subprocess
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from meshbandit._base import PeerError, RunError
from meshbandit._mesh.masking import FixedPoint, MaskKey, Masks, add_masked
from meshbandit._mesh.messages import Body
from meshbandit._mesh.tree import Tree, add_sums
from meshbandit._policies.split.evidence.contest import Rules
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._policies.split.evidence.period import PeriodTotals, period_layouts
from meshbandit._stats import LeftOut

RING = {0: [1, 3], 1: [0, 2], 2: [1, 3], 3: [0, 2]}
FIXED = FixedPoint(len(RING))


def masks_of(site, epoch=0, salt=b""):
    place = SimpleNamespace(site=site, neighbours=RING[site], epoch=epoch)
    return Masks(salt + bytes([site]) * 32, place)


def linked(**options):
    sites = [masks_of(site, **options) for site in RING]
    for site, neighbours in RING.items():
        for other in neighbours:
            sites[site].hear(other, sites[other].offer())
    return sites


def hidden(sites, rows, label=(0,), rounds_up=False, fixed=FIXED):
    return [
        masks.hide(label, fixed.encode(row, rounds_up))
        for masks, row in zip(sites, rows, strict=True)
    ]


def test_the_masks_cancel_in_the_whole_and_a_sum_that_lacks_a_site_is_refused():
    parts = hidden(linked(), [[1, -2.5], [10, 0], [100, 0.25], [1000, 0]])
    assert FIXED.decode(add_masked(parts)).tolist() == [1111, -2.25]
    with pytest.raises(RunError, match="did not cancel"):
        FIXED.decode(add_masked(parts[1:]))


def test_another_secret_epoch_or_label_gives_other_masks_and_a_restart_the_same():
    def first(label=(0,), **options):
        return set(np.frombuffer(hidden(linked(**options), np.zeros((4, 50)), label)[0], "<u8"))

    assert first() == first()
    assert len(first() | first(label=(1,)) | first(epoch=1) | first(salt=b"x")) == 4 * 51


def test_masks_are_never_used_twice_not_even_after_a_restart():
    masks, words = linked()[0], FIXED.encode([1.0], False)
    masks.hide((3, 7), words)
    restarted = masks_of(0)
    restarted.restore(masks.state)
    for label in ((3, 7), (3, 6)):
        with pytest.raises(RunError, match="used twice"):
            restarted.hide(label, words)
    assert restarted.hide((3, 8), words) == linked()[0].hide((3, 8), words)


@pytest.mark.parametrize("body", [MaskKey(bytes(32)), Body()])
def test_a_weak_key_or_another_first_message_is_refused(body):
    masks = masks_of(0)
    with pytest.raises(PeerError, match="key for masks"):
        masks.hear(1, body)
    assert masks.awaited() == [1, 3]


def test_a_site_with_one_neighbour_sends_nothing():
    with pytest.raises(RunError, match="fewer than two neighbours"):
        Masks(bytes(32), SimpleNamespace(site=0, neighbours=[1], epoch=0)).offer()


def tree_of(masks):
    place = SimpleNamespace(epoch=0, site=0, agents=len(RING), report_to=None, verdict_from=None)
    place.reporters = place.listeners = []
    return Tree(place, {}, masks, None)


def summed(trees, label, own, arms):
    """A period's totals, as they come to the root from these sites' own."""
    parts = [
        tree.hide(label, each.as_sum(), period_layouts(len(each.scores), FIXED))
        for tree, each in zip(trees, own, strict=True)
    ]
    root, layouts = trees[0], period_layouts(arms, FIXED)
    for part in parts:
        root.check(part, layouts)
    return PeriodTotals.of_sum(*root.reveal(add_sums(parts), layouts), root.slack(layouts[0]))


def test_splits_rounding_never_strengthens_the_evidence():
    """Against exact fractions. The slack covers each difference, and squares only grow."""
    random, trees = np.random.default_rng(0), [*map(tree_of, linked())]
    for period in range(100):
        own = [PeriodTotals(3, *random.random((2, 4)), imbalance=random.random()) for _ in trees]
        whole = summed(trees, (period,), own, 4)
        errors = [
            Fraction(whole.scores[arm]) - sum(Fraction(each.scores[arm]) for each in own)
            for arm in range(4)
        ]
        assert 0 < max(errors) - min(errors) <= whole.slack == 4 * 2.0**-32
        for arm in range(4):
            assert whole.squares[arm] > sum(Fraction(each.squares[arm]) for each in own)
        assert whole.imbalance > sum(Fraction(each.imbalance) for each in own)
        assert whole.requests == 12
    evidence = Evidence.begin(4, Rules(delta=0.05))
    assert evidence.count(evidence.allocation(), whole).comparisons[0].slack >= whole.slack


@pytest.mark.parametrize("is_private", [False, True])
def test_zeros_for_too_many_arms_change_nothing_and_what_was_left_out_adds_up(is_private):
    left_out = LeftOut(untracked=1)
    left_out.add(1, "late", 0.5)
    own = [PeriodTotals(2, np.array([1, 2]), np.array([0.5, 0.25]), left_out=left_out)] * 3
    trees = [tree_of(masks if is_private else None) for masks in linked()]
    whole = summed(trees, (0,), [*own, PeriodTotals(0, np.zeros(5), np.zeros(5))], 2)
    assert (whole.requests, [*whole.scores], [*whole.squares]) == (6, [3, 6], [1.5, 0.75])
    assert whole.left_out == left_out + left_out + left_out


@pytest.mark.parametrize(
    ("is_private", "part"),
    [
        (False, ([2.0, 0.0, 1.0, 0.5],)),
        (False, ([2.0, 0.0, 1.0], [])),
        (False, ([2.0, 0.0, 1.0, -0.5], [])),
        (False, ([2.0, 0.0, 1.0, 0.5, 7.0], [])),
        (False, (bytes(40), b"")),
        (True, ([2.0, 0.0, 1.0, 0.5], [])),
        (True, (bytes(32), b"")),
    ],
    ids=["a block less", "short", "below 0", "long", "masked", "not masked", "masked and short"],
)
def test_a_part_that_does_not_fit_its_layout_is_refused(is_private, part):
    tree, layouts = tree_of(linked()[0] if is_private else None), period_layouts(1, FIXED)
    tree.check((bytes(40), b"") if is_private else ([2.0, 0.0, 1.0, 0.5], []), layouts)
    with pytest.raises(PeerError, match="do not fit"):
        tree.check(part, layouts)


def test_totals_that_could_wrap_around_are_refused():
    most = 2**31 / 4
    for sign in (1, -1):
        parts = hidden(linked(), [[sign * (most - 1)]] * 4)
        assert FIXED.decode(add_masked(parts)).tolist() == [sign * (2**31 - 4)]
        with pytest.raises(RunError, match=r"passed 536,870,912.*Shorten --period"):
            FIXED.encode([sign * most], False)


@pytest.mark.parametrize("largest", [1, 2**29 - 1, 2**29, 1e12, 2e15])
def test_a_known_bound_leaves_room_for_any_totals(largest):
    fixed = FixedPoint.holding(4, largest)
    parts = hidden(linked(), [[largest, -largest]] * 4, fixed=fixed)
    assert fixed.decode(add_masked(parts)).tolist() == [4 * largest, -4 * largest]


def test_an_agent_loads_no_cryptography_until_it_needs_it():
    code = (
        "import sys, meshbandit._api.python, meshbandit._policies as p; p.built_in();"
        "sys.exit('cryptography' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
