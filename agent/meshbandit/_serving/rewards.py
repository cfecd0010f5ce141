"""Rewards played from a table, for one site or for a whole batch of simulated ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from meshbandit._base import RunError
from meshbandit._config import Draw
from meshbandit._stats import (
    Flags,
    Floats,
    Integers,
    Moments,
    SiteLog,
    Streams,
    shuffled,
    uniform,
)

_EXACT_BETA_DRAWS = 1_024
_REWARDS_AT_A_TIME = 2**16


def is_once(draw: Draw) -> bool:
    """Whether each logged reward is used at most once."""
    return is_shuffled(draw) or draw == "whole"


def is_binary(draw: Draw) -> bool:
    """Whether every reward is 0 or 1, whatever the table holds."""
    return draw in ("bernoulli", "counts-once")


def is_shuffled(draw: Draw | None) -> bool:
    """Whether they are played one by one, and so a run may stop before it has seen them all."""
    return draw in ("once", "counts-once")


@dataclass(frozen=True, eq=False)
class Rewards:
    """The values of some cells, a cell being one arm at one site, and how to play them.

    Cell c holds ``values[offsets[c]:offsets[c + 1]]``: its mean, or its logged rewards, or for
    the draw ``counts-once`` its successes and its trials, or for ``whole`` a packed row.
    """

    draw: Draw
    values: Floats
    offsets: Integers
    sigma: float | None = None  # The standard deviation, if the draw is Gaussian.
    logged: Integers | None = None  # By arm, the rows or trials in a site's own file.
    orders: Streams | None = None  # By cell, what shuffles rewards that are each used once.
    is_salted: bool = True  # The shuffle goes by the rewards too. A run keeps this as it began.

    def __post_init__(self) -> None:
        if (self.draw == "gaussian") != (self.sigma is not None):
            raise RunError("Gaussian rewards, and only they, need a standard deviation")

    @classmethod
    def unpack(cls, table: bytearray, arms: int, draw: Draw, sigma: float | None) -> "Rewards":
        """A site's table as the coordinator sends it: the cells' offsets, then their values."""
        start = 8 * (arms + 1)
        if len(table) > start and len(table) % 8 == 0:
            offsets = np.frombuffer(table, "<i8", arms + 1)
            rewards = cls(draw, np.frombuffer(table, "<f8", -1, start), offsets, sigma)
            if rewards._is_sound():
                return rewards
        raise RunError("the table that the coordinator has sent does not fit the run")

    def _is_sound(self) -> bool:
        values, offsets = self.values, self.offsets
        if offsets[0] or offsets[-1] != len(values) or (offsets[1:] <= offsets[:-1]).any():
            return False
        if self.draw == "whole":
            try:
                self.summed(np.arange(len(self._rows)))
            except ValueError:
                return False
            return bool((self._rows == self._rows[0]).all())
        if self.draw != "counts-once":
            return bool(values.min() >= 0 and values.max() <= 1)
        return bool(
            (self._rows == 2).all()
            and values.min() >= 0
            and values.max() <= 2**53
            and (np.maximum(values[::2], 1) <= values[1::2]).all()
        )

    @property
    def can_run_out(self) -> bool:
        return is_once(self.draw)

    @cached_property
    def sizes(self) -> Integers:
        """How many logged rewards each cell has."""
        return self.values[1::2].astype(np.int64) if self.draw == "counts-once" else self._rows

    @cached_property
    def means(self) -> Floats:
        """By cell, of rewards that are each used once."""
        if self.draw == "counts-once":
            return self.values[::2] / self.sizes
        means: Floats = np.add.reduceat(self.values, self.offsets[:-1]) / self.sizes
        return means

    def summed(self, cells: Integers) -> SiteLog:
        """For the draw ``whole``, the log of the site that has these cells."""
        packed = self.values[self.offsets[cells[0]] : self.offsets[cells[-1] + 1]]
        return SiteLog.unpack(packed.reshape(len(cells), -1))

    def lacks(self, cells: Integers, counts: Integers) -> Flags:
        """Whether each cell runs out before it has given this many rewards in all."""
        lacking: Flags = (counts > self.sizes[cells]) & self.can_run_out
        return lacking

    def shuffled_by(self, orders: Streams) -> "Rewards":
        """The rewards of one run, whose ``totals`` agree with ``single`` on these streams."""
        return replace(self, orders=orders) if self.can_run_out else self

    def single(self, cells: Integers, stream: Streams, index: Integers) -> Floats:
        """Reward number ``index`` of each cell. The arguments broadcast.

        A cell that has run out starts over, so a caller must first ask ``lacks``.
        """
        if self.can_run_out:
            row = shuffled(
                stream ^ self._salts[cells], index % self.sizes[cells], self.sizes[cells]
            )
            if self.draw == "counts-once":  # As if the successes were logged first.
                return np.asarray(row < self.values[2 * cells], np.float64)
            return np.asarray(self.values[self.offsets[cells] + row])
        if self.draw == "in-order":
            return self.values[self.offsets[cells] + index % self._rows[cells]]
        if self.sigma is not None:  # Box and Muller's transform of two uniform draws.
            length = np.sqrt(-2 * np.log1p(-uniform(stream, 2 * index)))
            noise = length * np.cos(2 * np.pi * uniform(stream, 2 * index + 1))
            return np.asarray(self.values[cells] + self.sigma * noise)
        return self._from_uniform(cells, uniform(stream, index))

    def totals(
        self, cells: Integers, start: Integers, counts: Integers, random: np.random.Generator
    ) -> Moments:
        """Of each cell's next rewards, however many they are."""
        return Moments.of(counts, *self._sums_and_squares(cells, start, counts, random))

    def resampled(
        self, cells: Integers, counts: Integers, random: np.random.Generator
    ) -> tuple[Integers, Floats, Floats]:
        """For the draw ``sample``: the rows drawn, as places among the cells, values and times."""
        few = counts <= 4 * self._rows[cells]
        places = np.repeat(np.flatnonzero(few), counts[few])
        drawn = self._from_uniform(cells[places], random.random(len(places)))
        parts: list[tuple[Integers, Floats, Floats]] = [(places, drawn, np.ones(len(places)))]
        for place in np.flatnonzero(~few):
            values = self.values[self.offsets[cells[place]] : self.offsets[cells[place] + 1]]
            times = random.multinomial(counts[place], np.full(len(values), 1 / len(values)))
            parts.append((np.full(len(values), place), values, times.astype(np.float64)))
        places, drawn, repeats = map(np.concatenate, zip(*parts, strict=True))
        return places, drawn, repeats

    def _sums_and_squares(
        self, cells: Integers, start: Integers, counts: Integers, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        if self.can_run_out:
            return self._unused_totals(cells, start, counts)
        if self.draw == "bernoulli":
            wins = random.binomial(counts, self.values[cells]).astype(np.float64)
            return wins, wins
        if self.sigma is not None:  # The sum of normals is independent of their scatter.
            sums = random.normal(counts * self.values[cells], self.sigma * np.sqrt(counts))
            scatter = self.sigma**2 * random.gamma(np.maximum(counts - 1, 0) / 2, 2)
            return sums, sums**2 / np.maximum(counts, 1) + scatter
        if self.draw == "in-order":
            sums, squares = self._first(cells, start + counts) - self._first(cells, start)
            return np.clip(sums, 0, counts), np.clip(squares, 0, counts)
        if self.draw == "sample":
            places, drawn, times = self.resampled(cells, counts, random)
            sums, squares = (
                np.bincount(places, times * power, len(cells)).astype(np.float64)
                for power in (drawn, drawn**2)
            )
            return sums, squares
        few = counts <= _EXACT_BETA_DRAWS
        places = np.repeat(np.flatnonzero(few), counts[few])
        drawn = self._from_uniform(cells[places], random.random(len(places)))
        sums, squares = (
            np.bincount(places, power, len(cells)).astype(np.float64) for power in (drawn, drawn**2)
        )
        for place in np.flatnonzero(~few):
            sums[place], squares[place] = self._many(cells[place], counts[place], random)
        return sums, squares

    def _unused_totals(
        self, cells: Integers, start: Integers, counts: Integers
    ) -> tuple[Floats, Floats]:
        if self.orders is None or self.lacks(cells, start + counts).any():
            raise RunError(
                "rewards that are used once were asked for unshuffled, or past their end"
            )
        sums, squares, ends = np.zeros(len(cells)), np.zeros(len(cells)), np.cumsum(counts)
        for first in range(0, int(counts.sum()), _REWARDS_AT_A_TIME):
            numbers = np.arange(first, min(first + _REWARDS_AT_A_TIME, ends[-1]))
            places = np.searchsorted(ends, numbers, side="right")
            index = numbers + (start + counts - ends)[places]
            drawn = self.single(cells[places], self.orders[cells[places]], index)
            sums += np.bincount(places, drawn, len(cells))
            squares += np.bincount(places, drawn**2, len(cells))
        return sums, squares

    @cached_property
    def _rows(self) -> Integers:
        return np.diff(self.offsets)

    @cached_property
    def _salts(self) -> Streams:
        """By cell, a digest of its rewards. One seed would favour the same arm in every log."""
        cells = np.split(self.values.astype("<f4"), self.offsets[1:-1])  # The same on any machine.
        digests = b"".join(blake2b(cell.data, digest_size=8).digest() for cell in cells)
        salts: Streams = np.frombuffer(digests, "<u8") * np.uint64(self.is_salted)
        return salts

    @cached_property
    def _running(self) -> Floats:
        return np.pad(np.cumsum([self.values, self.values**2], axis=1), ((0, 0), (1, 0)))

    def _first(self, cells: Integers, counts: Integers) -> Floats:
        laps, rest = np.divmod(counts, self._rows[cells])
        start, running = self.offsets[cells], self._running
        lap = running[:, self.offsets[cells + 1]] - running[:, start]
        result: Floats = laps * lap + running[:, start + rest] - running[:, start]
        return result

    def _from_uniform(self, cells: Integers, drawn: Floats) -> Floats:
        if self.draw == "sample":
            rows: Integers = self.offsets[cells] + (drawn * self._rows[cells]).astype(np.int64)
            return np.asarray(self.values[rows])
        means = self.values[cells]
        if self.draw == "bernoulli":
            return np.asarray(drawn < means, np.float64)
        # Beta(a, 1) from a mean of ½ up and Beta(1, b) below it: these invert in closed form.
        far = np.maximum(means, 1 - means)
        rewards = drawn ** ((1 - far) / far)
        return np.asarray(np.where(means >= 0.5, rewards, 1 - rewards))

    def _many(self, cell: int, count: int, random: np.random.Generator) -> tuple[float, float]:
        # The average of this many beta rewards is drawn as one beta of the same mean and variance.
        mean = float(self.values[cell])
        far = max(mean, 1 - mean)
        if far == 1:
            return count * mean, count * mean
        variance = far * (1 - far) ** 2 / (2 - far)
        weight = count * mean * (1 - mean) / variance - 1
        average = random.beta(mean * weight, (1 - mean) * weight)
        return count * average, count * min(average, average**2 + variance)
