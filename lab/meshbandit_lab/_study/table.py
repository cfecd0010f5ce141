"""A tidy table that needs no data-frame library, and that any such library takes."""

from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from meshbandit._results import number
from meshbandit_coordinator._results import CsvFile, as_text, write_csv

_SHOWN_ROWS = 60


class Table(list[dict[str, Any]]):
    """A list of rows, each a dict by column, so ``pandas.DataFrame(table)`` works.

    >>> Table([{"policy": "drrb", "regret": 486.123}, {"policy": "tally", "regret": 24.4}])
    policy  regret
      drrb   486.1
     tally    24.4
    """

    @property
    def columns(self) -> list[str]:
        return list(self[0]) if self else []

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the table in UTF-8. A missing value is an empty cell."""
        file = Path(path)
        rows = (
            [as_text(value) if isinstance(value, str) else value for value in row.values()]
            for row in self
        )
        write_csv(file.parent, CsvFile(file.name, self.columns, rows))

    def __repr__(self) -> str:
        lines = [self.columns, *self._shown_cells()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)
        return f"{text}\n{self._omitted()}".rstrip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython would otherwise print it as a plain list."""
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        head, body = row("th", self.columns), [row("td", cells) for cells in self._shown_cells()]
        return (
            f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>{self._omitted()}"
        )

    def _shown_cells(self) -> list[list[str]]:
        return [[_cell(value) for value in row.values()] for row in self[:_SHOWN_ROWS]]

    def _omitted(self) -> str:
        return f"and {len(self) - _SHOWN_ROWS:,} more rows" if len(self) > _SHOWN_ROWS else ""


def _cell(value: object) -> str:
    return number(value) if value is None or isinstance(value, float) else str(value)
