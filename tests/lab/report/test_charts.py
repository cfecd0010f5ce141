"""Where the report's charts put values."""

from itertools import pairwise

import pytest

from meshbandit_lab._report.charts import Axis, Panel


def test_a_line_and_a_band_are_where_the_axes_say():
    panel = Panel(Axis("slot", 1, 100, 200, is_log=True), Axis("regret", 0, 10, 100))
    panel.add_line([1, 10, 100], [0, 2.5, 10], "red", "solid")
    panel.add_area([0, 100], [-1, 5], [1, 6], "red")
    assert panel.lines[0][0] == "0,100 100,75 200,0"
    assert panel.areas[0][0] == "0,100 200,50 200,40 0,90"


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize(
    ("low", "high"), [(0.95, 1.05), (2, 9), (1, 1e12), (1e-90, 1e90), (95_238, 105_000)]
)
def test_any_axis_has_a_few_labels_that_are_apart(low, high, is_log):
    pixels = list(Axis("", low, high, 400, is_log).ticks().values())
    assert 2 <= len(pixels) <= 8 and 0 <= pixels[0] < pixels[-1] <= 400
    assert all(right - left > 25 for left, right in pairwise(pixels))
