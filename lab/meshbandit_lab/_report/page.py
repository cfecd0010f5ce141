"""One offline HTML page for a saved result.

Names reach the page only through the template, which escapes them. None goes to matplotlib.
"""

from importlib.metadata import version
from pathlib import Path

import jinja2
from markupsafe import Markup

from meshbandit._results import interval, number
from meshbandit_coordinator._results import result_file
from meshbandit_lab._report.arms import arm_table, ranking
from meshbandit_lab._report.bounds import bound_table
from meshbandit_lab._report.graph import graph_drawing
from meshbandit_lab._report.plots import (
    chart_style,
    draw_band,
    inline_svg,
    log_axis,
    pen,
    short_number,
)
from meshbandit_lab._report.saved import SavedResult, read_saved
from meshbandit_lab._report.shares import gap_table, share_chart
from meshbandit_lab._report.sites import best_arms, heat_map
from meshbandit_lab._report.words import headline, opening
from meshbandit_lab._wording import policy_title


def write_report(folder: Path) -> Path:
    """Write ``report.html`` into a result folder, from what that folder holds."""
    saved = read_saved(folder)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("meshbandit_lab._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    templates.filters.update(number=number, interval=interval, policy_title=policy_title)
    arms = ranking(saved)
    page = templates.get_template("report.html").render(
        saved=saved,
        headline=headline(saved),
        opening=opening(saved),
        pens={result.policy: pen(place) for place, result in enumerate(saved.results)},
        regret_chart=_regret_chart(saved),
        found_best=_found_best(saved),
        arms=arm_table(saved, arms),
        gaps=gap_table(saved.answer, [saved.instance.arms[arm] for arm in arms]),
        shares=share_chart(saved.answer, saved.coverage),
        heat=heat_map(saved, arms),
        graph=graph_drawing(saved),
        bounds=bound_table(saved),
        version=version("meshbandit"),
    )
    path = folder / "report.html"
    with result_file(path) as file:
        file.write(page)
    return path


def _found_best(saved: SavedResult) -> dict[str, int]:
    """By policy, the trials that ended with a best arm in the lead, certified or not."""
    best = [] if saved.unit_means is None else best_arms(saved)
    return {
        policy: sum(led[saved.instance.arms[arm]] for arm in best)
        for policy, led in saved.leaders.items()
    }


def _regret_chart(saved: SavedResult) -> Markup | None:
    if not saved.curves:
        return None
    from matplotlib.figure import Figure

    with chart_style():
        figure = Figure(figsize=(10, 3.5))
        plain, logarithmic = figure.subplots(1, 2)
        figure.subplots_adjust(left=0.065, right=0.985, bottom=0.14, top=0.91, wspace=0.14)
        for axes in (plain, logarithmic):
            for place, result in enumerate(saved.results):
                if curve := saved.curves.get(result.policy):
                    draw_band(axes, *curve, place, marker="o" if len(curve.slots) == 1 else "")
            for epoch in saved.epochs[1:]:
                axes.axvline(max(epoch.start_slot, 1), color="#5b6672", linestyle="dotted")
            axes.set_xlabel("slot")
        plain.set(title="Linear scale", ylabel="regret per site", xlim=(0, None), ylim=(0, None))
        plain.xaxis.set_major_formatter(short_number)
        plain.yaxis.set_major_formatter(short_number)
        logarithmic.set_title("Logarithmic scale")
        log_axis(logarithmic, "x")
        positive = [value for curve in saved.curves.values() for value in curve.mean if value > 0]
        if positive and max(positive) > 100 * min(positive):
            log_axis(logarithmic, "y")
            logarithmic.set_ylim(min(positive) / 1.5, max(positive) * 1.5)
        return inline_svg(figure)
