"""Split's evidence as arms are added and retired, and as a value that is stored and sent."""

from collections import deque

import msgspec
import numpy as np
import pytest

from benchmarks.split import traffic
from meshbandit._base import InputError, limits
from meshbandit._policies.split.evidence.contest import Rules
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._stats.left_out import LEFT_OUT_COLUMNS, LeftOut

RULES = Rules(delta=0.05)


def until(evidence, means, is_done=lambda evidence: evidence.winner is not None, requests=500):
    random = np.random.default_rng(evidence.revision)
    for _ in range(200):
        if is_done(evidence):
            return evidence
        evidence = evidence.count(*traffic.serve(evidence, np.array(means), requests, random))
    pytest.fail("the evidence never got there")


def test_an_added_arm_voids_the_certificate_and_meets_only_the_winner():
    first = until(Evidence.begin(3, RULES), [0.2, 0.5, 0.3])
    added = first.with_arms(4, [])
    assert (added.winner, added.leader, added.candidates) == (None, 1, [1, 3])
    assert added.allocation().shares.tolist() == [0, 0.5, 0, 0.5]
    assert added.with_arms(4, []) == added
    last = until(added, [0.2, 0.5, 0.3, 0.7])
    assert (last.winner, last.error_bound) == (3, pytest.approx(0.05 * 1.5))
    assert last.gaps()[0].low < 0.5 < last.gaps()[0].high  # By way of the first winner.


def test_an_added_arm_is_judged_only_on_periods_that_it_shares_with_the_others():
    """The level falls as it enters, and periods from before are still open."""
    evidence, random = Evidence.begin(2, RULES), np.random.default_rng(0)
    still_open = [traffic.serve(evidence, np.full(2, 0.9), 5_000, random) for _ in range(3)]
    evidence = evidence.with_arms(3, [])
    for period in still_open:
        evidence = evidence.count(*period)
    assert evidence.requests == 15_000 and np.isnan(evidence.means()[2])
    assert until(evidence, [0.2, 0.2, 0.3]).winner == 2


def test_the_arms_that_a_retired_winner_had_beaten_come_back():
    retired = until(Evidence.begin(3, RULES), [0.9, 0.4, 0.5]).with_arms(3, [0])
    assert (retired.winner, retired.candidates) == (None, [1, 2])
    assert retired.allocation().shares[0] == 0 and 0 not in retired.gaps()
    last = until(retired, [0.9, 0.4, 0.5])
    assert (last.winner, last.error_bound) == (2, pytest.approx(0.05 * (1 + 1 + 2 / 3)))


def test_retiring_a_beaten_arm_keeps_the_certificate():
    evidence = until(Evidence.begin(2, Rules(delta=0.05, watch=0.1)), [0.2, 0.5])
    evidence = until(evidence.with_arms(3, []), [0.2, 0.5, 0.8]).with_arms(3, [1])
    assert (evidence.winner, list(evidence.dropped)) == (2, [0])
    assert evidence.allocation().shares == pytest.approx([0.1, 0, 0.9])


def test_a_retirement_adds_to_the_error_of_every_contest():
    evidence = traffic.certified(0, 3, Rules(delta=0.05, watch=0.1)).with_arms(3, [2])
    reopened = until(evidence, [0.1, 0.9, 0], lambda evidence: evidence.reopenings)
    assert (evidence.error_bound, reopened.error_bound) == (0.1, 0.2)


def test_the_only_arm_left_is_not_certified_and_cannot_be_retired():
    evidence = Evidence.begin(2, RULES).with_arms(2, [0])
    assert (evidence.winner, evidence.holds()[0].cause) == (None, "alone")
    assert evidence.allocation().shares.tolist() == [0, 1]
    for retired in ([0, 1], [0, 2]):
        with pytest.raises(InputError, match="not its last one"):
            evidence.with_arms(2, retired)


def test_the_errors_that_all_entries_may_spend_add_up_to_less_than_delta():
    evidence, spent = Evidence.begin(3, RULES), 0.0
    for arms in (4, 5, 8, 9):
        evidence = evidence.with_arms(arms, [])
        entry = evidence.comparisons[-1]
        others = len(entry.arms) - entry.entrants
        spent += (len(entry.arms) * (len(entry.arms) - 1) - others * (others - 1)) * np.exp(
            -entry.threshold
        )
        assert 0.05 + spent == pytest.approx(evidence.error_bound)
    assert spent == pytest.approx(0.05 * 6 / 7)


@pytest.mark.parametrize("seed", range(12))
def test_any_run_of_changes_keeps_the_evidence_sound_and_ends_with_the_best_arm(seed):
    random = np.random.default_rng(seed)
    means = random.permutation(np.linspace(0.05, 0.95, 19))
    rules = Rules(delta=1e-4, tolerance=0.01 * (seed % 2), watch=0.1 * (seed % 3 == 0))
    evidence, waiting = Evidence.begin(16 if seed < 3 else 3, rules), deque()
    for _ in range(40):
        present = [arm for arm in range(evidence.arms) if arm not in evidence.retired]
        if random.random() < 0.15:
            evidence = evidence.with_arms(min(evidence.arms + int(random.integers(1, 3)), 19), [])
        elif random.random() < 0.15 and len(present) > 1:
            gone = evidence.leader if random.random() < 0.5 else int(random.choice(present))
            evidence = evidence.with_arms(evidence.arms, [gone])
        waiting.append(traffic.serve(evidence, means, int(random.choice([0, 100, 3_000])), random))
        while len(waiting) > random.integers(5):
            evidence = evidence.count(*waiting.popleft())
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(evidence), type=Evidence) == evidence
        assert evidence.is_sound()
        shares, leader = evidence.allocation().shares, evidence.leader
        assert not shares[list(evidence.retired)].any()
        assert evidence.winner is not None or shares[evidence.candidates].all()
        assert {*evidence.gaps(), leader, *evidence.retired} == set(range(evidence.arms))
        for arm, gap in evidence.gaps().items():
            assert gap.low <= means[leader] - means[arm] <= gap.high
    evidence = until(evidence, means, requests=5_000)
    present = [arm for arm in range(evidence.arms) if arm not in evidence.retired]
    assert evidence.winner == max(present, key=means.__getitem__)


def test_the_evidence_fits_in_a_message_however_arms_come():
    evidence = Evidence.begin(limits.ARMS - 6, Rules(delta=0.05, watch=0.05, tolerance=0.5))
    for arms in range(limits.ARMS - 5, limits.ARMS + 1, 2):
        evidence = evidence.with_arms(arms, [])
        assert len(msgspec.msgpack.encode(evidence)) < 0.7 * limits.MESH_MESSAGE_BYTES
    watching = until(evidence, np.full(limits.ARMS, 0.5), requests=10**7)
    left_out = LeftOut.of_table(np.full((limits.ARMS, LEFT_OUT_COLUMNS), 0.1))
    watching = msgspec.structs.replace(watching, left_out=left_out)
    assert len(msgspec.msgpack.encode(watching)) < 0.9 * limits.MESH_MESSAGE_BYTES


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored["comparisons"][0].update(table=b"short"),
        lambda stored: stored["comparisons"][0].update(arms=[0, 1, 7]),
        lambda stored: stored.update(winner=3),
        lambda stored: stored.update(retired=[0, 1, 2]),
        lambda stored: stored.update(dropped={0: [1, 1, {0: [0.1, 0, 0.2]}]}),
        lambda stored: stored.update(dropped={0: [1, 1, {}]}),
    ],
)
def test_damaged_evidence_is_noticed(damage):
    stored = msgspec.to_builtins(Evidence.begin(3, RULES), builtin_types=[bytes])
    assert msgspec.convert(stored, Evidence).is_sound()
    damage(stored)
    try:
        assert not msgspec.convert(stored, Evidence).is_sound()
    except msgspec.ValidationError as error:
        assert "one row for each" in str(error)
