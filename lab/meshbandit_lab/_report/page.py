"""One offline HTML page for a saved result.

Names reach the page only through the template, which escapes them.
"""

from pathlib import Path

import jinja2

import meshbandit
from meshbandit._results import interval, number
from meshbandit_coordinator._results import result_file
from meshbandit_lab._report.arms import arm_table, ranking
from meshbandit_lab._report.bounds import bound_table
from meshbandit_lab._report.graph import graph_drawing
from meshbandit_lab._report.plots import (
    pen,
)
from meshbandit_lab._report.regret import regret_panels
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
        optimized=False,  # It is rendered once, so folding constants costs more than it saves.
    )
    templates.filters.update(number=number, interval=interval, policy_title=policy_title)
    arms = ranking(saved)
    page = templates.get_template("report.html").render(
        saved=saved,
        headline=headline(saved),
        opening=opening(saved),
        pens={result.policy: pen(place) for place, result in enumerate(saved.results)},
        regret_panels=regret_panels(saved),
        found_best=_found_best(saved),
        arms=arm_table(saved, arms),
        gaps=gap_table(saved.answer, [saved.instance.arms[arm] for arm in arms]),
        shares=share_chart(saved.answer, saved.coverage),
        heat=heat_map(saved, arms),
        graph=graph_drawing(saved),
        bounds=bound_table(saved),
        version=meshbandit.__version__,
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
