"""Arithmetic on groups of rows, and what a column's values say about their order."""

import math
import re
from typing import NamedTuple

import numpy as np

from meshbandit._inputs.files import Labels
from meshbandit._inputs.tables.numbers import as_number
from meshbandit._stats import Floats, Integers

_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}")
_YEAR_FIRST = re.compile(r"\d{4}-\d\d(-\d\d.*)?")
_BEYOND_CHANCE = 3.1  # Standard deviations, which is a chance of 0.001.


class Groups(NamedTuple):
    """The rows that agree in some keys. Groups are numbered in order of first appearance."""

    of_rows: Integers
    first_rows: Integers

    @property
    def number(self) -> int:
        return len(self.first_rows)

    def sizes(self) -> Integers:
        return np.bincount(self.of_rows)

    def sums(self, values: Floats) -> Floats:
        """By group, for each column of `values`."""
        return np.column_stack([np.bincount(self.of_rows, column) for column in values.T])

    def means(self, values: Floats) -> Floats:
        return np.bincount(self.of_rows, values) / self.sizes()


def grouped(*keys: Integers) -> Groups:
    """
    >>> grouped(np.array([5, 2, 5, 5]), np.array([0, 0, 1, 0])).of_rows.tolist()
    [0, 1, 2, 0]
    """
    combined, span = np.zeros(len(keys[0]), np.int64), 1
    for key in keys:
        width = int(key.max(initial=0)) + 1
        if span * width >= 2**62:
            combined, span = np.unique(combined, return_inverse=True)[1], len(combined)
        combined, span = combined * width + key, span * width
    if span > 4 * len(combined):
        combined, span = np.unique(combined, return_inverse=True)[1], len(combined)
    rows = np.arange(len(combined))
    first = np.full(span, len(combined))
    np.minimum.at(first, combined, rows)
    like = first[combined]
    return Groups((np.cumsum(like == rows) - 1)[like], np.flatnonzero(like == rows))


def are_dates(labels: Labels) -> bool:
    return all(map(_DATE.fullmatch, labels.texts))


def are_numbers(labels: Labels) -> bool:
    return all(as_number(text) is not None for text in labels.texts if text)


def have_digits(labels: Labels) -> bool:
    """Whether the values may be points in time, such as `3`, `May 3` or `week 3`."""
    return all(any(map(str.isdigit, text)) for text in labels.texts)


def ranks(labels: Labels) -> Integers | None:
    """Each row's place in the order of a column, or None if its values have no sure order."""
    if all(map(_YEAR_FIRST.fullmatch, labels.texts)):
        order = np.argsort(labels.texts)
    elif are_numbers(labels):
        order = np.argsort([as_number(text) or 0 for text in labels.texts])
    else:
        return None
    return np.argsort(order)[labels.of_rows]


def differ_beyond_chance(counts: Floats, deviations: float = _BEYOND_CHANCE) -> bool:
    """Whether the rows of a table of counts are in different proportions, by a χ² test.

    >>> differ_beyond_chance(np.array([[900, 100], [500, 500]]))
    True
    """
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)].astype(float)
    if min(counts.shape) < 2:
        return False
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    # The cube root of χ² is close to normal, as Wilson and Hilferty showed.
    root, variance = (
        (((counts - expected) ** 2 / expected).sum() / freedom) ** (1 / 3),
        2 / 9 / freedom,
    )
    return bool(root > 1 - variance + deviations * math.sqrt(variance))
