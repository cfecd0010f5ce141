"""One offline HTML page for a saved result.

Names reach the page only through the template, which escapes them.
"""

from pathlib import Path
from typing import Any

import jinja2

import meshbandit
from meshbandit._base import listing
from meshbandit._results import Briefing, briefing_style, count_cells, interval, number
from meshbandit_coordinator._results import result_file
from meshbandit_lab._report.arms import arm_table, ranking
from meshbandit_lab._report.bounds import bound_table
from meshbandit_lab._report.graph import graph_drawing
from meshbandit_lab._report.plots import pen
from meshbandit_lab._report.regret import regret_panels
from meshbandit_lab._report.saved import SavedResult, read_saved
from meshbandit_lab._report.shares import gap_table, share_chart
from meshbandit_lab._report.sites import best_arms, heat_map
from meshbandit_lab._report.words import headline, opening
from meshbandit_lab._wording import briefing_for, policy_title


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
    templates.filters.update(
        number=number, interval=interval, policy_title=policy_title, percent="{:.2%}".format
    )
    arms, briefing = ranking(saved), briefing_for(saved.summary)
    own = _for_decision(saved, arms, briefing) if briefing else _for_research(saved, arms)
    page = templates.get_template("decision.html" if briefing else "report.html").render(
        saved=saved,
        briefing=briefing,
        shares=share_chart(saved.answer, saved.coverage),
        version=meshbandit.__version__,
        **own,
    )
    path = folder / "report.html"
    with result_file(path) as file:
        file.write(page)
    return path


def _for_decision(saved: SavedResult, arms: list[int], briefing: Briefing) -> dict[str, Any]:
    result, answer, heat = saved.summary.of_run, saved.answer, heat_map(saved, arms)
    assert result and result.run and answer and saved.wording
    names = [saved.instance.arms[arm] for arm in arms]
    heading = f"{saved.wording.analysis.unit}s"
    traffic = {arm: {heading: number(result.pulls_of(arm))} for arm in names}
    if result.run.counts.rewards:
        traffic = count_cells({arm: result.run.counts.rewards[arm] for arm in names})
    # With a control, the briefing does not say how the leader compares with the other arms.
    control, gaps = answer.decision.control, gap_table(answer, names)
    has_other_gaps = (
        gaps and control not in (None, answer.best_arm) and gaps.rows.keys() - {control}
    )
    return {
        "headline": f"{briefing.title}: {briefing.verdict}",
        "briefing_style": briefing_style(),
        "sites": listing(saved.instance.sites[site] for site in saved.members),
        "traffic": traffic if any(map(result.pulls_of, names)) else {},
        "gaps": gaps if has_other_gaps and briefing.metrics else None,
        "heat": heat if heat and heat.of_means and heat.sites > 1 and briefing.metrics else None,
    }


def _for_research(saved: SavedResult, arms: list[int]) -> dict[str, Any]:
    return {
        "headline": headline(saved),
        "opening": opening(saved),
        "pens": {result.policy: pen(place) for place, result in enumerate(saved.results)},
        "regret_panels": regret_panels(saved),
        "found_best": _found_best(saved),
        "arms": arm_table(saved, arms),
        "gaps": gap_table(saved.answer, [saved.instance.arms[arm] for arm in arms]),
        "heat": heat_map(saved, arms),
        "graph": graph_drawing(saved),
        "bounds": bound_table(saved),
    }


def _found_best(saved: SavedResult) -> dict[str, int]:
    """By policy, the trials that ended with a best arm in the lead, certified or not."""
    best = [] if saved.unit_means is None else best_arms(saved)
    return {
        policy: sum(led[saved.instance.arms[arm]] for arm in best)
        for policy, led in saved.leaders.items()
    }
