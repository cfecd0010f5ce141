"""The report's chart of regret against the slot, on a linear scale and on a logarithmic one."""

import numpy as np

from meshbandit_lab._report.charts import Axis, Panel
from meshbandit_lab._report.plots import pen
from meshbandit_lab._report.saved import SavedResult

_WIDTH, _HEIGHT = 400, 270
_ROOM = 1.05  # Beyond the largest value.


def regret_panels(saved: SavedResult) -> list[Panel]:
    if not saved.curves:
        return []
    panels = _empty_panels(saved)
    for panel in panels:
        for place, result in enumerate(saved.results):
            if curve := saved.curves.get(result.policy):
                (slots, mean, sd), (colour, dashes) = curve, pen(place)
                panel.add_area(slots, mean - sd, mean + sd, colour, 0.16)
                panel.add_line(slots, mean, colour, dashes)
        for epoch in saved.epochs[1:]:
            panel.add_line([epoch.start_slot] * 2, [panel.y.low, panel.y.high], "#5b6672", "dotted")
    return panels


def _empty_panels(saved: SavedResult) -> list[Panel]:
    curves = saved.curves.values()
    slots, means, sds = map(np.concatenate, zip(*curves, strict=True))
    last = max(1, int(slots.max()), *(epoch.start_slot for epoch in saved.epochs)) * _ROOM
    top, positive = float((means + sds).max()) * _ROOM, means[means > 0]
    plain = Axis("regret per site", 0, top if top > 0 else 1, _HEIGHT)
    spread = Axis("", plain.low, plain.high, _HEIGHT)
    if len(positive) and positive.max() > 100 * positive.min():
        spread = Axis("", positive.min() / 1.5, top * 1.5, _HEIGHT, is_log=True)
    first = max(int(slots.min()), 1) / _ROOM
    return [
        Panel(Axis("slot", 0, last, _WIDTH), plain, "Linear scale"),
        Panel(Axis("slot", first, last, _WIDTH, is_log=True), spread, "Logarithmic scale"),
    ]
