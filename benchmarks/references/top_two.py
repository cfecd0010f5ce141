"""A Top Two sampler as a yardstick for split: it sees all data at once, and knows they are coins.

The leader is the arm with the best mean, and gets the share β of each batch. The rest goes, piece
by piece, to the challenger that is cheapest to mistake for the best, with a penalty for its count.
That is EB-TCI of Jourdan, Degenne, Baudry, de Heide and Kaufmann (2022), in batches that grow as
split's periods do.

It stops when the generalised likelihood ratio against every rival passes ln((1 + ln n)/δ). That is
the threshold of Garivier and Kaufmann's (2016) experiments. It has no proof, and those that have
one are much higher.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from meshbandit._policies.split.schedule import GROWTH
from meshbandit._stats import Floats, Integers

_LEADER_SHARES = (0.2, 0.3, 0.4, 0.5, 0.6)
_PIECES = 8


class Outcome(NamedTuple):
    """Of all trials with one share for the leader."""

    requests: float  # The mean.
    wrong: int
    leader_share: float


def at_its_best(means: Floats, delta: float, trials: int) -> Outcome:
    return min(run(means, delta, trials, share) for share in _LEADER_SHARES)


def run(means: Floats, delta: float, trials: int, leader_share: float) -> Outcome:
    random = np.random.default_rng(0)
    counts = np.full((trials, len(means)), 2)
    wins, requests, wrong = random.binomial(counts, means), 0, 0
    while len(counts):
        total, leader = counts.sum(axis=1), (wins / counts).argmax(axis=1)
        threshold = np.log((1 + np.log(total)) / delta)
        is_over = _ratios(wins / counts, counts, leader).min(axis=1) > threshold
        requests += int(total[is_over].sum())
        wrong += int((leader[is_over] != means.argmax()).sum())
        counts, wins, total, leader = (each[~is_over] for each in (counts, wins, total, leader))

        rows, batch, planned = np.arange(len(counts)), GROWTH * total, counts.copy()
        piece = np.ceil((1 - leader_share) * batch / _PIECES).astype(np.int64)
        with_piece = _PIECES * piece * leader_share / (1 - leader_share)
        planned[rows, leader] += np.rint(with_piece).astype(np.int64)
        for _ in range(_PIECES):
            costs = _ratios(wins / counts, planned, leader) + np.log(planned)
            planned[rows, costs.argmin(axis=1)] += piece
        counts, wins = planned, wins + random.binomial(planned - counts, means)
    return Outcome(requests / trials, wrong, leader_share)


def _ratios(rates: Floats, counts: Integers, leader: Integers) -> Floats:
    """By trial and arm, the log likelihood ratio against its being as good as the leader."""
    own = np.arange(len(rates))[:, None], leader[:, None]
    pooled = (rates * counts + rates[own] * counts[own]) / (counts + counts[own])
    ratios = counts * _divergence(rates, pooled) + counts[own] * _divergence(rates[own], pooled)
    ratios[own] = np.inf
    return ratios


def _divergence(rate: Floats, other: Floats) -> Floats:
    return np.asarray(rel_entr(rate, other) + rel_entr(1 - rate, 1 - other))
