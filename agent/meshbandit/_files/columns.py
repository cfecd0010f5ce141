"""Columns of cells as text. Arrow holds them, so a large table needs no string for each cell.

Arrow is imported only when a column is made, as most agents never read a table.
"""

import io
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from meshbandit._base import canonical
from meshbandit._numerics import Flags, Floats, Integers

if TYPE_CHECKING:
    from arro3.core import Array

_BATCH_CELLS = 2**16


class Labels(NamedTuple):
    """A column's different texts, without padding, each as it was first spelled."""

    texts: list[str]
    of_rows: Integers  # For each row, the position of its text.

    def first_rows(self) -> Integers:
        rows = len(self.of_rows)
        first = np.full(len(self.texts), rows)
        for start in range(0, rows, _BATCH_CELLS):
            some = self.of_rows[start : start + _BATCH_CELLS]
            np.minimum.at(first, some, np.arange(start, start + len(some)))
            if first.max() < rows:  # Sites and arms have mostly all come up in the first rows.
                break
        return first

    def rows_with(self, names: Sequence[str]) -> Flags:
        keys = set(map(canonical, names))
        return np.array([canonical(text) in keys for text in self.texts], bool)[self.of_rows]


class Column:
    """Some cells of one column. They may be padded with spaces."""

    def __init__(self, cells: "Array") -> None:
        self._cells = cells

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Column":
        from arro3.core import Array, DataType

        return cls(Array(texts, DataType.string()))

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        from arro3.core import ChunkedArray, DataType

        arrays = [part._cells for part in parts]
        if sum(array.nbytes for array in arrays) >= 2**31:  # The most that plain strings hold.
            arrays = [array.cast(DataType.large_string()) for array in arrays]
        return cls(ChunkedArray(arrays).combine_chunks())

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, row: int) -> str:
        text: str = self._cells[int(row)].as_py() or ""
        return text.strip()

    def take(self, rows: Integers) -> "Column":
        from arro3.compute import take

        return Column(take(self._cells, np.ascontiguousarray(rows, np.int64)))

    def floats(self) -> Floats:
        """The cells that are numbers as a program writes them, and NaN for all others."""
        from arro3.core import DataType

        return _filled(self._cells.cast(DataType.float64()), np.nan)

    @cached_property
    def codes(self) -> Integers:
        """A number for each cell, shared by those spelled alike. It is -1 for an empty one."""
        from arro3.core import dictionary_indices

        return _filled(dictionary_indices(self._encoded), -1)

    @cached_property
    def labels(self) -> Labels:
        """In order of first appearance, except that the empty text may come last."""
        from arro3.core import dictionary_dictionary

        spellings = [text.strip() for text in dictionary_dictionary(self._encoded).to_pylist()]
        if self._cells.null_count:
            spellings.append("")
        keys = list(map(canonical, spellings))
        first: dict[str, str] = {}
        for key, spelling in zip(keys, spellings, strict=True):
            first.setdefault(key, spelling)
        if len(first) == len(keys) and not self._cells.null_count:
            return Labels(spellings, self.codes)
        positions = {key: position for position, key in enumerate(first)}
        of_codes = np.array([positions[key] for key in keys], np.int64)
        return Labels(list(first.values()), of_codes.take(self.codes))

    @cached_property
    def _encoded(self) -> "Array":
        from arro3.compute import dictionary_encode

        return dictionary_encode(self._cells)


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


def parse_even(lines: str, delimiter: str, width: int) -> list[Column] | None:
    """The columns of some lines of CSV, or None unless each line is one row of `width` cells.

    >>> [column[0] for column in parse_even('"a,b",1\\nc,0\\n', ",", 2)]
    ['a,b', '1']
    """
    from arro3.core import DataType, Field, Schema
    from arro3.io import read_csv

    schema = Schema([Field(str(index), DataType.string()) for index in range(width)])
    try:
        text = lines.encode()
        rows = read_csv(
            io.BytesIO(text),
            schema,
            has_header=False,
            delimiter=delimiter,
            batch_size=max(_BATCH_CELLS // width, 1),
        ).read_all()
    except Exception:  # arro3 has no class of its own for errors.
        return None
    codes = np.frombuffer(text, np.uint8)
    is_closed = np.count_nonzero(codes == ord('"')) % 2 == 0
    if not is_closed or rows.num_rows != np.count_nonzero(codes[:-1] == ord("\n")) + 1:
        return None
    return [Column(column.combine_chunks()) for column in rows.columns]
