"""Checks that a site draws arms as often as the shares say. docs/guarantees.md has the proof."""

from math import log

import numpy as np

from meshbandit._stats import Floats

FALSE_ALARMS = 0.0001  # The chance of any false alarm between two starts of the agent.

_BETS = np.outer([1, -1], 2.0 ** -np.arange(-1, 11)).reshape(-1, 1)


class ShareTest:
    """Compares each arm's counted draws with the sum of its shares at those draws."""

    def __init__(self, arms: int) -> None:
        self._drawn = [0] * arms
        self._expected = np.zeros(arms)
        self._shares: Floats = np.zeros(0)
        self._draws = 0  # With these shares, and not yet in ``_expected``.
        self._is_tested = True

    def add(self, arm: int, shares: Floats) -> None:
        if shares is not self._shares:
            self._catch_up()
            self._shares = shares
        self._drawn[arm] += 1
        self._draws += 1

    def find(self, error: float = FALSE_ALARMS) -> list[int]:
        """The arms that were drawn too often or too seldom."""
        if self._is_tested and not self._draws:
            return []
        self._catch_up()
        self._is_tested = True
        evidence = (_BETS * self._drawn - np.expm1(_BETS) * self._expected).max(axis=0)
        return np.flatnonzero(evidence > log(len(_BETS) * len(self._drawn) / error)).tolist()

    def _catch_up(self) -> None:
        self._expected[: len(self._shares)] += self._draws * self._shares
        self._draws, self._is_tested = 0, False
