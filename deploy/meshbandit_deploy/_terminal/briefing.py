"""A briefing on a terminal. Its pictures are ASCII, which survives any log."""

import shutil
import sys
from math import inf

from meshbandit._results import Bar, Briefing, LiftTable
from meshbandit_deploy._tables import show_table

_NARROWEST_PICTURE, _WIDEST_PICTURE = 13, 21
_PADDING = 2  # Between two columns of a table.


def show_briefing(briefing: Briefing) -> None:
    _show(briefing.title + (briefing.period and f" ({briefing.period})"), briefing.verdict)
    print()
    _show(*briefing.reasons, briefing.serving, *(f"Caution: {each}" for each in briefing.cautions))
    print()
    for table in briefing.metrics:
        _show_metric(table)
    exceptions = briefing.exceptions
    if exceptions.places:
        _show(
            *exceptions.places, exceptions.advice, exceptions.command and f"  {exceptions.command}"
        )
        print()
    _show(briefing.promise, *briefing.small_print)


def _show(*paragraphs: str) -> None:
    for paragraph in filter(None, paragraphs):
        print(paragraph)


def _show_metric(table: LiftTable) -> None:
    """A narrow terminal goes without the change's other form, and then has a smaller picture."""
    rows, about = table.rows, table.about
    columns = {"arm": [row.arm for row in rows], "mean": [row.mean for row in rows]}
    states = {"state": [row.state for row in rows]} if any(row.state for row in rows) else {}
    if table.heading:
        columns[table.heading] = [row.change.estimate for row in rows]
        columns["interval"] = [row.change.interval for row in rows]
    if table.heading and (room := _room(columns | states) - _PADDING) >= _NARROWEST_PICTURE:
        half, (left, right) = int(min(room, _WIDEST_PICTURE) - 1) // 2, table.sides
        heading = left + right.rjust(2 * half + 1 - len(left))
        columns[heading] = [_picture(row.bar, table.margin, half) for row in rows]
        about += "" if table.margin is None else ". The ! is the margin"
    also = {table.also_heading: [row.also.estimate for row in rows]}
    if table.also_heading and _room(columns | also | states) >= 0:
        columns |= also
    columns |= states
    print(f"{table.metric}: {about}", end="")
    show_table(list(columns), zip(*columns.values(), strict=True))


def _room(columns: dict[str, list[str]]) -> float:
    """What a table with these columns leaves of a line."""
    used = sum(max(map(len, (name, *cells))) + _PADDING for name, cells in columns.items())
    return shutil.get_terminal_size().columns - used + _PADDING if sys.stdout.isatty() else inf


def _picture(bar: Bar | None, margin: float | None, half: int) -> str:
    """An interval and its estimate, the line of no change, and a guardrail's margin.

    >>> _picture(Bar(0.4, 0.6, 0.7), 0.9, half=10), _picture(Bar(0.6, 0.7, 1), None, half=5)
    ('........--|-o--...!..', '.....|-o-->')
    """
    if bar is None:
        return ""
    low, mean, high = (round(2 * half * place) for place in (bar.low, bar.mean, bar.high))
    marks = ["-" if low <= column <= high else "." for column in range(2 * half + 1)]
    marks[0], marks[-1] = "<" if bar.low == 0 else marks[0], ">" if bar.high == 1 else marks[-1]
    if margin is not None:
        marks[round(2 * half * margin)] = "!"
    marks[half] = "|"
    marks[mean] = "o"
    return "".join(marks)
