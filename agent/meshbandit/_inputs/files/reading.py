"""The account of how one file was read, which `check` and the start of a run show."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from meshbandit._base import InputError, counted, listing, quoted

_SHOWN = 5


@dataclass
class Reading:
    """What a reader took from a file, what it left out, and what it has doubts about."""

    path: Path
    format: str = ""
    rows: int = 0  # Of data: a table's rows, or a graph's edges.
    row_word: str = "row"
    columns: dict[str, str] = field(default_factory=dict)  # By role, such as "site".
    left_out: list[str] = field(default_factory=list)  # Columns.
    skipped: list[str] = field(default_factory=list)  # Rows, in words.
    names: dict[str, Sequence[str]] = field(default_factory=dict)  # By kind, such as "site".
    warnings: list[str] = field(default_factory=list)

    def warn(self, text: str, place: str = "") -> None:
        self.warnings.append(f"{self.path}, {place}: {text}" if place else f"{self.path}: {text}")

    def warn_of_first(self, texts: Iterable[str]) -> None:
        """Give the first few warnings of one kind, and count the rest."""
        found = list(texts)
        for text in found[:_SHOWN]:
            self.warn(text)
        if len(found) > _SHOWN:
            self.warnings[-1] += f" (and {len(found) - _SHOWN:,} more like it)"

    @contextmanager
    def explaining_refusals(self) -> Iterator[None]:
        """Add the warnings so far to a refusal, as one of them often names its real cause."""
        try:
            yield
        except InputError as error:
            notes = "".join(f"\nnote: {warning}" for warning in self.warnings)
            raise InputError(f"{error}{notes}") from None

    def facts(self) -> dict[str, Any]:
        """The account as JSON."""
        return {
            "file": str(self.path),
            "format": self.format,
            f"{self.row_word}s": self.rows,
            "columns": self.columns,
            "left_out": self.left_out,
            "skipped": self.skipped,
            **{f"first_{kind}s": list(names[:_SHOWN]) for kind, names in self.names.items()},
            "text": str(self),
        }

    def __str__(self) -> str:
        lines = [f"Read {self.path} as {self.format}: {counted(self.rows, self.row_word)}."]
        if self.columns:
            used = (f"{role} from {name}" for role, name in self.columns.items())
            lines.append(f"Columns: {', '.join(used)}.")
        if self.left_out:
            lines.append(f"Columns left out: {listing(map(quoted, self.left_out), 12)}.")
        if self.skipped:
            lines.append(f"Skipped: {'; '.join(self.skipped)}.")
        for kind, names in self.names.items():
            lines.append(f"{counted(len(names), kind)}: {listing(map(quoted, names), _SHOWN)}.")
        return "\n  ".join(lines)
