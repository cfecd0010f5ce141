"""One offline HTML page for a saved result, and the look of all charts."""

from meshbandit_lab._report.page import write_report
from meshbandit_lab._report.plots import (
    chart_style,
    draw_band,
    log_axis,
    print_pen,
    print_style,
    save_for_print,
    save_png,
    short_number,
)

__all__ = [
    "chart_style",
    "draw_band",
    "log_axis",
    "print_pen",
    "print_style",
    "save_for_print",
    "save_png",
    "short_number",
    "write_report",
]
