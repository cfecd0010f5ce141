"""Draws a tidy table for print: a line for each policy, and a panel for each other setting.

Each policy has dashes and a marker of its own as well as a colour, so that it survives in grey.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meshbandit._stats import Floats
from meshbandit_lab._report import log_axis, print_pen, print_style, short_number
from meshbandit_lab._wording import policy_title

Row = dict[str, Any]

_PANEL_INCHES = (3.3, 2.5)  # One column of a two-column paper.
_MOST_PANELS = 12  # In one figure. The rest go into further ones.
_MOST_TICKS = 9
_LOGARITHMIC_FROM = 30  # An axis is logarithmic if its values span this factor.
_LEGEND_CHARACTERS_PER_INCH = 15
_BAND_ERRORS = 2
_AXIS_LABELS = {
    "agents": "number of sites",
    "arms": "number of arms",
    "delay": "delay of a reward (slots)",
    "horizon": "horizon (slots)",
    "link_delay": "delay of a hop (slots)",
    "link_loss": "chance that a message is lost",
    "link_up": "chance that a link is there",
    "personal": "share of a site's own means",
    "regret": "regret per site",
    "requests_to_decision": "requests to a decision\n(in the trials that decided)",
}


def draw(
    name: str, table: Sequence[Row], *, x: str, y: str, panels_by: Sequence[str], is_personal: bool
) -> Iterator[tuple[str, Figure]]:
    """Figures of column ``y`` against column ``x``, with their names. None if ``y`` is empty."""
    if all(row[y] is None for row in table):
        return
    panels: dict[str, list[Row]] = {}
    for row in table:
        title = ", ".join(f"{setting.replace('_', ' ')} = {row[setting]}" for setting in panels_by)
        panels.setdefault(title, []).append(row)
    label = _AXIS_LABELS.get(y, y)
    if is_personal and y == "regret":
        label = f"personalised {label}"
    chart = _Chart(x, y, label, *(_distinct(table, column) for column in (x, "policy", y)))
    titles = list(panels)
    for page, first in enumerate(range(0, len(titles), _MOST_PANELS), start=1):
        with print_style():
            shown = {title: panels[title] for title in titles[first : first + _MOST_PANELS]}
            figure = chart.figure(shown)
        yield name if page == 1 else f"{name}-{page}", figure


def _distinct(table: Sequence[Row], column: str) -> list[Any]:
    return list(dict.fromkeys(row[column] for row in table if row[column] is not None))


@dataclass(frozen=True)
class _Chart:
    """What all panels share: the two columns, their values, and the order of the policies."""

    x: str
    y: str
    y_label: str
    x_values: list[Any]
    policies: list[str]
    y_values: list[float]

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.x_values)

    def figure(self, panels: dict[str, list[Row]]) -> Figure:
        columns = len(panels) if len(panels) <= 3 else 2 if len(panels) % 3 else 3
        rows = ceil(len(panels) / columns)
        width = _PANEL_INCHES[0] * min(columns, 2)
        labels = [policy_title(policy) for policy in self.policies]
        fitting = int(width * _LEGEND_CHARACTERS_PER_INCH / (max(map(len, labels)) + 8))
        legend_columns = max(1, min(len(labels), fitting))
        legend_inches = 0.17 * (1 + ceil(len(labels) / legend_columns))
        height = _PANEL_INCHES[1] * rows * (0.8 if rows > 1 else 1) + legend_inches
        figure = Figure(figsize=(width, height), layout="constrained")
        lines: dict[str, Artist] = {}
        first = None
        for place, (title, panel_rows) in enumerate(panels.items()):
            axes = figure.add_subplot(rows, columns, place + 1, sharex=first, sharey=first)
            first = first or axes
            lines |= self._plot(axes, panel_rows)
            axes.set_title(title if len(title) < 90 / columns else title.replace(", ", "\n"))
            if place + columns >= len(panels):
                axes.set_xlabel(_AXIS_LABELS.get(self.x, self.x.replace("_", " ")))
            if place % columns == 0:
                axes.set_ylabel(self.y_label)
        assert first is not None
        self._scale_x(first)
        self._scale_y(first)
        for axes in figure.axes if not self.is_numeric else ():
            axes.tick_params(axis="x", labelrotation=20)
        has_errors = any(
            row[f"{self.y}_se"] is not None for each in panels.values() for row in each
        )
        figure.legend(
            list(lines.values()),
            [policy_title(policy) for policy in lines],
            loc="outside lower center",
            ncols=legend_columns,
            title=f"mean of the trials ± {_BAND_ERRORS} standard errors" if has_errors else None,
        )
        figure.draw_without_rendering()  # Ticks are made now, while the style holds.
        return figure

    def _plot(self, axes: Axes, rows: list[Row]) -> dict[str, Artist]:
        lines: dict[str, Artist] = {}
        for number, policy in enumerate(self.policies):
            if not (own := [row for row in rows if row["policy"] == policy]):
                continue
            x, mean, error = self._points(own)
            pen, spread = print_pen(number), _BAND_ERRORS * np.nan_to_num(error)
            if self.is_numeric:
                every = (0.04 * number, 0.15) if len(x) > 2 * _MOST_TICKS else 1
                (lines[policy],) = axes.plot(x, mean, markevery=every, **pen)
                low, high = np.maximum(mean - spread, 0), mean + spread
                axes.fill_between(x, low, high, color=pen["color"], alpha=0.2, linewidth=0)
            else:  # Nothing lies between two names, so they get points with bars, side by side.
                aside = 0.5 * ((number + 0.5) / len(self.policies) - 0.5)
                pen |= {"linestyle": "none"}
                lines[policy] = axes.errorbar(x + aside, mean, spread, capsize=2, **pen).lines[0]
        return lines

    def _points(self, rows: list[Row]) -> Floats:
        """Positions, means and standard errors, from left to right. A missing value is NaN."""
        position = float if self.is_numeric else self.x_values.index
        points = np.array(
            [(position(row[self.x]), row[self.y], row[f"{self.y}_se"]) for row in rows], float
        )
        return points[np.argsort(points[:, 0])].T

    def _scale_x(self, axes: Axes) -> None:
        values = self.x_values
        if not self.is_numeric:
            axes.set_xticks(range(len(values)), [str(value) for value in values])
            axes.set_xlim(-0.5, len(values) - 0.5)
            return
        if min(values) > 0 and _is_wide(values, _LOGARITHMIC_FROM):
            log_axis(axes, "x")
        elif min(values) == 0 and _is_wide([each for each in values if each], _LOGARITHMIC_FROM):
            axes.set_xscale("symlog", linthresh=min(value for value in values if value))
            axes.minorticks_off()
        if len(values) <= _MOST_TICKS:
            axes.set_xticks(sorted(values))
        axes.xaxis.set_major_formatter(short_number)

    def _scale_y(self, axes: Axes) -> None:
        positive = [value for value in self.y_values if value > 0]
        top = 1.5 * max(float(each.dataLim.y1) for each in axes.figure.axes)  # With the bands.
        if not _is_wide(positive, _LOGARITHMIC_FROM):
            axes.set_ylim(bottom=0)
        elif len(positive) == len(self.y_values):
            log_axis(axes, "y")
            axes.set_ylim(min(positive) / 1.6, top)
        else:  # Linear near 0, so that a policy which sends no messages still shows.
            step = 10 ** np.floor(np.log10(min(positive)))
            axes.set_yscale("symlog", linthresh=step)
            axes.set_ylim(-0.2 * step, top)
            axes.minorticks_off()
        axes.yaxis.set_major_formatter(short_number)


def _is_wide(positive: list[float], factor: float) -> bool:
    return bool(positive) and max(positive) >= factor * min(positive)
