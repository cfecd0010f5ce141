"""Columns of cells as text. Arrow holds them, so a large table needs no string for each cell.

Arrow is imported only when a column is made, as most agents never read a table.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from meshbandit._base import canonical
from meshbandit._stats import Flags, Floats, Integers

if TYPE_CHECKING:
    from arro3.core import Array, DataType


def batches(rows: int, least: int = 0) -> list[slice]:
    """Work that is done a batch at a time needs little memory, and stays in the CPU's cache."""
    size = max(2**16, least)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


class Labels(NamedTuple):
    """A column's different texts, without padding, in the order and spelling of their first use.

    Statistics calls this a factor, and pandas a categorical.
    """

    texts: list[str]
    of_rows: Integers  # For each row, the position of its text. It may have only 8 bits.

    def first_rows(self) -> Integers:
        return _first_rows(self.of_rows, len(self.texts))

    def rows_with(self, names: Sequence[str]) -> Flags:
        keys = set(map(canonical, names))
        return np.array([canonical(text) in keys for text in self.texts], bool)[self.of_rows]


class Column:
    """Some cells of one column. They may be padded with spaces."""

    def __init__(self, texts: list["Array"], picks: Integers | None = None) -> None:
        """`picks` has each cell's position among the texts. Without it, each text is a cell."""
        self._texts, self._picks = texts, picks

    @staticmethod
    def arrow_type(*, is_repeating: bool) -> "DataType":
        """A column that has few values takes less memory as a dictionary."""
        from arro3.core import DataType

        text = DataType.string()
        return DataType.dictionary(DataType.int32(), text) if is_repeating else text

    @classmethod
    def of(cls, texts: Sequence[str], *, is_repeating: bool = False) -> "Column":
        from arro3.core import Array, DataType

        cells = Array([text or None for text in texts], DataType.string())
        return cls.of_arrow(cells.cast(cls.arrow_type(is_repeating=is_repeating)))

    @classmethod
    def of_arrow(cls, cells: "Array") -> "Column":
        """From Arrow's strings, or its dictionary of strings."""
        from arro3.core import DataType

        return cls(*_unpacked(cells)) if DataType.is_dictionary(cells.type) else cls([_copy(cells)])

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        """The parts must all have picks, or none."""
        texts = [each for part in parts for each in part._texts]
        if parts[0]._picks is None:
            return cls(texts)
        starts = np.cumsum([0, *(sum(map(len, part._texts)) for part in parts)])
        starts = starts.astype(_index_type(starts[-1]))
        picks = [start + part._picks for part, start in zip(parts, starts, strict=False)]
        return cls(texts, np.concatenate(picks))

    def __getitem__(self, row: int) -> str:
        from arro3.core import ChunkedArray

        position = int(row if self._picks is None else self._picks[row])
        text: str = ChunkedArray(self._texts)[position].as_py() or ""
        return text.strip()

    def take(self, rows: Integers) -> "Column":
        return Column(self._texts, rows if self._picks is None else self._picks[rows])

    def floats(self) -> Floats:
        """The cells that are numbers as a program writes them, and NaN for all others."""
        from arro3.core import DataType

        values, start = np.empty(sum(map(len, self._texts))), 0
        for texts in self._texts:
            values[start : start + len(texts)] = _filled(texts.cast(DataType.float64()), np.nan)
            start += len(texts)
        return values if self._picks is None else _picked(values, self._picks)

    def repeats(self) -> Integers:
        """How many cells have each spelling, the empty one aside. It is quicker than `labels`."""
        texts, codes = self._encoded
        counts = np.bincount(codes)[: len(texts[0])]
        return counts[counts > 0]

    @cached_property
    def labels(self) -> Labels:
        parts, codes = self._encoded
        spellings = [text.strip() for part in parts for text in part.to_pylist()]
        first = _first_rows(codes, len(spellings))
        texts: list[str] = []
        positions: dict[str, int] = {}
        of_codes = np.zeros(len(spellings), codes.dtype)
        for code in np.argsort(first)[: np.count_nonzero(first < len(codes))].tolist():
            of_codes[code] = positions.setdefault(canonical(spellings[code]), len(texts))
            if len(positions) > len(texts):
                texts.append(spellings[code])
        is_in_order = np.array_equal(of_codes, np.arange(len(spellings)))
        return Labels(texts, codes if is_in_order else _picked(of_codes, codes))

    @cached_property
    def _encoded(self) -> tuple[list["Array"], Integers]:
        """Each spelling once, and the position of each cell among them."""
        from arro3.compute import dictionary_encode, take
        from arro3.core import ChunkedArray, DataType

        parts, picks = self._texts, self._picks
        if sum(part.nbytes for part in parts) >= 2**31:  # The most that plain strings hold.
            parts = [part.cast(DataType.large_string()) for part in parts]
        texts = ChunkedArray(parts).combine_chunks()
        if picks is not None and len(picks) < len(texts):
            texts, picks = take(texts, picks.astype(np.int64)), None
        spellings, codes = _unpacked(dictionary_encode(texts))
        return spellings, codes if picks is None else _picked(codes, picks)


def _unpacked(dictionary: "Array") -> tuple[list["Array"], Integers]:
    """A dictionary's texts, and the position of each cell. Empty cells get a text of their own."""
    from arro3.core import Array, dictionary_dictionary, dictionary_indices

    texts = _copy(dictionary_dictionary(dictionary))
    picks = _filled(dictionary_indices(dictionary), len(texts)).astype(_index_type(len(texts)))
    return [texts, Array([""], texts.type)] if dictionary.null_count else [texts], picks


def _copy(texts: "Array") -> "Array":
    """An array that Arrow has parsed keeps all the other columns in memory. Its copy does not."""
    from arro3.compute import take

    return take(texts, np.arange(len(texts)))


def _index_type(highest: int) -> np.dtype:
    """The signed type with the fewest bits that holds this number."""
    return np.min_scalar_type(-1 - int(highest))


def _picked(values: np.ndarray, positions: Integers) -> np.ndarray:
    """The same as `values[positions]`, which is slow for positions of fewer than 64 bits."""
    picked = np.empty(len(positions), values.dtype)
    for rows in batches(len(positions)):
        picked[rows] = values.take(positions[rows])
    return picked


def _first_rows(codes: Integers, count: int) -> Integers:
    """For each code, the first row that has it, or else the number of rows."""
    first = np.full(count, len(codes))
    for rows in batches(len(codes)):
        np.minimum.at(first, codes[rows], np.arange(rows.start, rows.stop))
        if first.max() < len(codes):  # Sites and arms have mostly all come up in the first rows.
            break
    return first


def _filled(numbers: "Array", gap: float) -> np.ndarray:
    """An array of Arrow's as one of numpy's, which has no nulls."""
    from arro3.compute import filter, is_not_null

    if not numbers.null_count:
        return numbers.to_numpy()
    is_present = is_not_null(numbers)
    present = filter(numbers, is_present).to_numpy()
    filled = np.full(len(numbers), gap, present.dtype)
    filled[is_present.to_numpy()] = present
    return filled
