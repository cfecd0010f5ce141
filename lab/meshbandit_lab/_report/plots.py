"""The look of every chart: in the report, the reproduction and the docs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from meshbandit_coordinator._results import result_file

if TYPE_CHECKING:  # matplotlib is slow to load, and the report needs none of it.
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
_DASHES = ("solid", "dashed", "dotted")
_STYLE = {
    "axes.edgecolor": "#98a2ad",
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "text.parse_math": False,
    "xtick.color": "#5b6672",
    "ytick.color": "#5b6672",
}

# For print. Neighbours in this order differ in lightness, and each has its own dashes and marker.
_PRINT_COLOURS = ("#000000", "#d55e00", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")
_PRINT_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (3, 1, 1, 1, 1, 1))
_PRINT_MARKERS = "os^Dv"
_PRINT_STYLE = {
    "axes.edgecolor": "black",
    "axes.linewidth": 0.6,
    "axes.titlesize": 8,
    "font.size": 8,
    "grid.linewidth": 0.5,
    "legend.handlelength": 3.2,
    "legend.title_fontsize": 7,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # TrueType. Many publishers refuse the default, Type 3.
    "xtick.color": "black",
    "ytick.color": "black",
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Starts from matplotlib's defaults, as a user's own settings may call for LaTeX."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        yield


@contextmanager
def print_style() -> Iterator[None]:
    """For a figure that goes into a paper at its own size."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE, _PRINT_STYLE]):
        yield


def print_pen(number: int) -> dict[str, Any]:
    """How to draw line ``number``. The first 30 can be told apart without their colours."""
    return {
        "color": _PRINT_COLOURS[number % len(_PRINT_COLOURS)],
        "linestyle": (0, _PRINT_DASHES[number % len(_PRINT_DASHES)]),
        "marker": _PRINT_MARKERS[number % len(_PRINT_MARKERS)],
        "markerfacecolor": "white" if number % 2 else None,
    }


def save_for_print(figure: Figure, folder: Path, name: str) -> None:
    """As NAME.pdf and NAME.png, with no date in them, so that a result gives the same files."""
    blanks = {"pdf": ("CreationDate", "Creator", "Producer"), "png": ("Software",)}
    figure.set_layout_engine(None)  # It has been laid out, and each file would do that again.
    for kind, blank in blanks.items():
        with print_style(), result_file(folder / f"{name}.{kind}") as file:
            figure.savefig(file.buffer, format=kind, dpi=200, metadata=dict.fromkeys(blank))


def pen(number: int) -> tuple[str, str]:
    """A line's colour and dashes, in words that both matplotlib and CSS know."""
    lap, place = divmod(number, len(_COLOURS))
    return _COLOURS[place], _DASHES[lap % len(_DASHES)]


def draw_band(
    axes: Axes,
    x: ArrayLike,
    mean: ArrayLike,
    sd: ArrayLike,
    number: int,
    *,
    label: str = "",
    marker: str = "",
) -> None:
    """A mean as a line, with one standard deviation shaded on each side."""
    colour, dashes = pen(number)
    axes.plot(x, mean, color=colour, linestyle=dashes, label=label, marker=marker, markersize=4)
    low, high = np.maximum(np.subtract(mean, sd), 0), np.add(mean, sd)
    axes.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)


def save_png(figure: Figure, path: Path) -> None:
    with result_file(path) as file:
        figure.savefig(file.buffer, format="png", dpi=110, metadata={"Software": None})


def log_axis(axes: Axes, which: str) -> None:
    """With plain labels: the default ones are set as mathematics, which is slow."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(short_number)
    axis.minorticks_off()


def short_number(value: float, position: float | None = None) -> str:
    """An axis label.

    >>> short_number(0.5), short_number(2_500), short_number(1e6)
    ('0.5', '2.5k', '1M')
    """
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
