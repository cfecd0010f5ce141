"""The report's part on split: how far each arm is behind, and the shares of requests over time."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from meshbandit._results import Answer, Coverage, Gap
from meshbandit_lab._report.charts import Axis, Panel
from meshbandit_lab._report.plots import pen

_NAMED_ARMS = 6  # The chart shows the rest as one.
_REST_COLOUR = "#c4cad1"


@dataclass(frozen=True)
class GapTable:
    """The arms other than the leader, the nearest first, and the axis that they are drawn on."""

    rows: dict[str, Gap]
    low: float
    high: float

    def percent(self, value: float) -> str:
        share = (value - self.low) / (self.high - self.low)
        return f"{100 * min(max(share, 0), 1):.2f}%"


@dataclass(frozen=True)
class ShareChart:
    """The drawing, and what its legend needs."""

    panel: Panel
    colours: dict[str, str]  # By arm.
    others: int  # The arms that are drawn together, in ``others_colour``.
    others_colour: str = _REST_COLOUR


def gap_table(answer: Answer | None, shown: list[str]) -> GapTable | None:
    gaps = answer.comparison.gaps if answer and answer.best_arm and answer.comparison else {}
    if not gaps:
        return None
    nearest = sorted((arm for arm in shown if arm in gaps), key=lambda arm: gaps[arm].mean)
    rows = {arm: gaps[arm] for arm in nearest}
    ends = [0.0, *(end for gap in rows.values() for end in (gap.low, gap.high))]
    return GapTable(rows, min(ends), max(ends) if max(ends) > min(ends) else 1.0)


def share_chart(answer: Answer | None, coverage: Coverage | None) -> ShareChart | None:
    """Stacked shares against the requests counted. The leader and the busiest get a colour."""
    history = coverage.share_history if coverage else []
    if answer is None or len(history) < 2 or not history[-1].requests:
        return None
    arms = list(answer.estimates)
    requests = np.array([each.requests for each in history])
    shares = np.array([[each.shares.get(arm, 0.0) for arm in arms] for each in history])
    given = np.diff(requests) @ shares[:-1]
    order = np.lexsort((-given, [arm != answer.best_arm for arm in arms]))
    named, others = order[:_NAMED_ARMS], order[_NAMED_ARMS:]
    colours = {arms[arm]: pen(place)[0] for place, arm in enumerate(named)}
    panel = Panel(
        Axis("requests counted", 0, requests[-1], 900),
        Axis("share", 0, 1, 220, label="{:.0%}".format),
    )
    layers = np.array([np.zeros(len(shares)), *shares[:, named].T, shares[:, others].sum(axis=1)])
    # A share holds until the next one, so each makes a step.
    ends, tops = requests.repeat(2)[1:], layers.cumsum(axis=0).repeat(2, axis=1)[:, :-1]
    for (low, high), colour in zip(pairwise(tops), [*colours.values(), _REST_COLOUR], strict=True):
        panel.add_area(ends, low, high, colour)
    return ShareChart(panel, colours, len(others))
