"""Where an agent's samples come from."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from meshbandit._serving.rewards import Rewards, is_shuffled
from meshbandit._stats import (
    Floats,
    Integers,
    LeftOut,
    Moments,
    Purpose,
    SiteLog,
    generator,
    streams,
)

_BLOCK_REWARDS = 2_048


class Source(ABC):
    """Fills a policy's plans. None means not yet: ask again, for the same plan."""

    @abstractmethod
    def totals(self, counts: Integers) -> Moments | None:
        """Of each arm's next ``counts`` samples."""

    @abstractmethod
    def each(self, arms: Integers) -> Floats | None:
        """The next sample of each of these arms."""

    @abstractmethod
    def left_out(self) -> LeftOut:
        """What has been left out of each arm's samples so far, on average for one of them."""

    @abstractmethod
    def spare(self) -> Integers:
        """Each arm's pulls that were really made, but that no plan has used yet."""

    @abstractmethod
    def abandon(self) -> None:
        """Forget a plan that is half filled, because its epoch is over."""


class ReplayPosition(NamedTuple):
    used: bytes  # Each arm's samples.
    arms: bytes  # Those of the latest round.
    repeats: int
    is_salted: bool


class Replay(Source):
    """Plays one site's table. Sample n of an arm is the same whenever it is asked for."""

    def __init__(self, rewards: Rewards, seed: int, site: int) -> None:
        self._seed, self._site = seed, site
        self._cells = np.arange(len(rewards.offsets) - 1)
        self._streams = streams(seed, Purpose.REWARD, 0, site, self._cells)
        self._rewards = rewards.shuffled_by(self._streams)
        self.logged = rewards.logged  # By arm, the size of the site's own file, if it has one.
        self.ran_out: int | None = None  # An arm of which a plan needs more samples than are left.
        self._used: Integers = np.zeros_like(self._cells)
        # Rewards for a plan that repeats are drawn many rounds ahead, and counted when it changes.
        self._arms: Integers = self._cells[:0]
        self._block: Floats = np.zeros((0, 0))
        self._row = 0

    def each(self, arms: Integers) -> Floats | None:
        if arms is not self._arms or self._row == len(self._block):
            rounds = max(1, _BLOCK_REWARDS // len(arms)) if arms is self._arms else 1
            self._settle()
            if self._lacks(arms, 1):
                return None
            if self._rewards.can_run_out:
                rounds = min(rounds, int((self._rewards.sizes - self._used)[arms].min()))
            index = self._used[arms] + np.arange(rounds)[:, None]
            self._arms, self._block = arms, self._rewards.single(arms, self._streams[arms], index)
        self._row += 1
        rewards: Floats = self._block[self._row - 1]
        return rewards

    def totals(self, counts: Integers) -> Moments | None:
        self._settle()
        if self._lacks(self._cells, counts):
            return None
        random = generator(self._seed, Purpose.BATCH, 0, self._site, int(self._used.sum()))
        totals = self._rewards.totals(self._cells, self._used, counts, random)
        self._used = self._used + counts
        return totals

    def whole_log(self) -> SiteLog:
        """The site's log, where that is to be counted whole."""
        return self._rewards.summed(self._cells)

    def logged_means(self) -> list[float]:
        """By arm, the means of the site's own file, if its rows are played one by one and once."""
        is_played = is_shuffled(self._rewards.draw)
        return self._rewards.means.tolist() if is_played and self.logged is not None else []

    def left_out(self) -> LeftOut:
        """How far the rows that were not reached would move each arm's mean."""
        if not self.logged_means():
            return LeftOut()
        self._settle()
        random = generator(self._seed, Purpose.BATCH)
        used = self._rewards.totals(self._cells, 0 * self._used, self._used, random)
        return LeftOut.known("unread", self._rewards.means - used.means(default=0.0))

    def spare(self) -> Integers:
        return np.zeros_like(self._used)

    def abandon(self) -> None:
        """A table fills each plan at once, so none is ever half filled."""
        self.ran_out = None

    def position(self) -> ReplayPosition:
        """What must be stored with the learner's state, so that no sample is used twice."""
        used, arms = self._used.tobytes(), self._arms.tobytes()
        return ReplayPosition(used, arms, self._row, self._rewards.is_salted)

    def seek(self, position: ReplayPosition) -> None:
        used, arms, self._row, is_salted = position
        self._rewards = replace(self._rewards, is_salted=is_salted)
        self._used, self._arms = np.frombuffer(used, np.int64).copy(), np.frombuffer(arms, np.int64)
        self._settle()

    def _lacks(self, arms: Integers, counts: Integers | int) -> bool:
        lacking = arms[self._rewards.lacks(arms, self._used[arms] + counts)]
        self.ran_out = int(lacking[0]) if len(lacking) else None
        return self.ran_out is not None

    def _settle(self) -> None:
        self._used[self._arms] += self._row
        self._block, self._row = self._block[:0], 0
