"""The tables and figures that the results of ``simulate`` and of ``sweep`` have in common."""

from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from meshbandit._base import InputError, suggestion
from meshbandit_lab._study.outcomes import CaseTrials
from meshbandit_lab._study.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AGAINST_A_SETTING = ("regret", "messages", "bytes", "requests_to_decision")


class Study:
    """Outcomes as tidy tables and figures. Regret is that of the average site."""

    def _outcomes(self) -> Sequence[CaseTrials]:
        raise NotImplementedError

    def table(self) -> Table:
        """A row for each policy and combination: means over the trials, and standard errors."""
        return Table(outcome.summary_row() for outcome in self._outcomes())

    def curves(self) -> Table:
        """Regret against the slot: a row for each policy, combination and recorded slot."""
        return Table(row for outcome in self._outcomes() for row in outcome.curve_rows())

    def trials(self) -> Table:
        """A row for each trial."""
        return Table(row for outcome in self._outcomes() for row in outcome.trial_rows())

    def figure(self, name: str | None = None) -> "Figure":
        """The matplotlib figure that ``save_figures`` writes under this name, or else the first."""
        names = []
        for found, figure in self._figures():
            if name in (found, None):
                return figure
            names.append(found)
        raise InputError(f"there is no figure {name!r}; {suggestion(name or '', names)}")

    def save_figures(self, folder: str | PathLike[str]) -> None:
        """Write every figure into a folder, as PDF and as PNG."""
        from meshbandit_lab._report import save_for_print

        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, figure in self._figures():
            save_for_print(figure, Path(folder), name)

    def _figures(self) -> Iterator[tuple[str, "Figure"]]:
        from meshbandit_lab._study import figures  # matplotlib is slow to import.

        varied = list(self._outcomes()[0].varied)
        is_personal = any(each.is_personal for each in self._outcomes())
        draw = partial(figures.draw, is_personal=is_personal)
        if varied:
            table = self.table()
            for column in _AGAINST_A_SETTING:
                yield from draw(column, table, x=varied[0], y=column, panels_by=varied[1:])
        yield from draw("curves", self.curves(), x="slot", y="regret", panels_by=varied)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
