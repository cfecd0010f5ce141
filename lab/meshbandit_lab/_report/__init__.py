"""One offline HTML page for a saved result."""

from meshbandit_lab._report.page import write_report
from meshbandit_lab._report.plots import chart_style, draw_band, log_axis, save_png

__all__ = ["chart_style", "draw_band", "log_axis", "save_png", "write_report"]
