"""``meshbandit reproduce``: the paper's experiments, as figures with their data."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from matplotlib.figure import Figure

from meshbandit._base import InputError
from meshbandit._policies import describe_built_in
from meshbandit._results import from_json
from meshbandit._stats import Floats, Integers
from meshbandit_coordinator._results import CsvFile, claimed_folder, write_csv
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario
from meshbandit_coordinator._summaries import Result
from meshbandit_lab import bounds
from meshbandit_lab._paper.plan import FULL, QUICK, Chart, PaperCase, charts
from meshbandit_lab._report import chart_style, draw_band, save_png
from meshbandit_lab._simulation import Simulation, trials_of
from meshbandit_lab._wording import policy_title

_TABLE = "measurements.csv"
Lines = dict[str, list[tuple[int, float, float]]]
"""By label: the position, the mean and the standard deviation of each point."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """What the figures and the table need of one case's trials."""

    slots: Integers
    regret: Floats  # By trial, site and slot.
    facts: dict[str, Any]  # A row of the table.


def reproduce(
    out: Path,
    *,
    quick: bool,
    on_progress: Callable[[str, float, float], None],
    workers: int | None = None,
) -> None:
    """Write each figure as a PNG and a CSV, and one table of every experiment's end."""
    if workers is not None and workers < 1:
        raise InputError("--workers must be 1 or more")
    planned = charts(QUICK if quick else FULL)
    files = [_TABLE, *(f"{chart.name}.{kind}" for chart in planned for kind in ("png", "csv"))]
    with claimed_folder(str(out)):
        if held := [name for name in files if (out / name).exists()]:
            raise InputError(f"--out {out} already holds figures ({held[0]}); name another folder")
        cases = list(dict.fromkeys(case for chart in planned for case in chart.cases))
        measured = _measure_all(cases, on_progress, workers)
        for done, chart in enumerate(planned):
            on_progress("drawing", done, len(planned))
            lines = _lines(chart, measured)
            rows = [(label, *point) for label, points in lines.items() for point in points]
            write_csv(
                out, CsvFile(f"{chart.name}.csv", ("policy", chart.across, "mean", "sd"), rows)
            )
            _draw(chart, lines, out / f"{chart.name}.png")
        facts = [measured[case].facts for case in cases]
        write_csv(out, CsvFile(_TABLE, list(facts[0]), [list(row.values()) for row in facts]))
        on_progress("drawing", len(planned), len(planned))


def _measure_all(
    cases: list[PaperCase], on_progress: Callable[[str, float, float], None], workers: int | None
) -> dict[PaperCase, Measurement]:
    """A case to a core, as one batch of all its trials. The long ones go first, to end together."""
    total, measured = sum(case.effort for case in cases), {}
    on_progress("simulating", 0, total)
    parallel = joblib.Parallel(workers or -1, return_as="generator_unordered", batch_size=1)
    longest_first = sorted(cases, key=lambda case: -case.effort)
    for case, measurement in parallel(joblib.delayed(_measure)(case) for case in longest_first):
        measured[case] = measurement
        on_progress("simulating", sum(each.effort for each in measured), total)
    return measured


def _measure(case: PaperCase) -> tuple[PaperCase, Measurement]:
    problem = load_problem(load_scenario(None, case.settings), is_simulated=True)
    trials = dict(pair for _, chunk in trials_of(problem, 1, None) for pair in chunk.items())
    simulation = Simulation(problem, case.spec, trials)
    result = from_json(simulation.summary(), Result)
    regret, simulated = result.regret, result.simulated
    assert regret is not None and simulated is not None and result.graph.lambda2 is not None
    lambda2, policy = result.graph.lambda2, problem.policies[case.spec]
    has_bounds = describe_built_in(policy).claims.has_paper_bounds(policy)
    terms: dict[str, Any] = {
        "agents": case.agents,
        "horizon": case.horizon,
        "diameter": result.graph.diameter,
    }
    regret_bound = bounds.regret_upper_bound(problem.gaps, lambda2=lambda2, **terms)
    sends_bound = bounds.communication_upper_bound(problem.gaps, lambda2=lambda2, **terms)
    facts = case.settings | {
        "policy": policy_title(case.spec),
        "lambda2": lambda2,
        "regret": regret.individual_mean,
        "regret_sd": simulated.sd.regret.individual_mean,
        "worst_agent": regret.individual_max,
        "worst_agent_of_any_trial": round(float(simulation.regret[..., -1].max()), 6),
        "theorem_1": round(regret_bound.individual, 1) if has_bounds else None,
        "sends": result.communication["sends"],
        "theorem_2": round(sends_bound) if has_bounds else None,
        "decided_trials": simulated.decided_trials,
        "wrong_trials": simulated.wrong_trials,
        "decided_at": simulated.decided_at,
    }
    return case, Measurement(simulation.slots, simulation.regret, facts)


def _lines(chart: Chart, measured: dict[PaperCase, Measurement]) -> Lines:
    lines: Lines = {}
    for case in chart.cases:
        regret, slots = measured[case].regret, measured[case].slots.tolist()
        name = policy_title(case.policy.name)
        series = {name: regret.sum(axis=1) if chart.of_group else regret.mean(axis=1)}
        if case.policy.shows_worst_agent:
            series[f"{name}, worst agent"] = regret.max(axis=1)
        for label, trials in series.items():
            mean, sd = trials.mean(axis=0).round(4), trials.std(axis=0, ddof=1).round(4)
            points = list(zip(slots, mean.tolist(), sd.tolist(), strict=True))
            if chart.across != "slot":
                points = [(getattr(case, chart.across), *points[-1][1:])]
            lines.setdefault(label, []).extend(points)
    return lines


def _draw(chart: Chart, lines: Lines, path: Path) -> None:
    case, is_sweep = chart.cases[0], chart.across != "slot"
    terms = {"agents": f"N = {case.agents}", "arms": f"K = {case.arms}"}
    fixed = [text for name, text in terms.items() if name != chart.across]
    setting = ", ".join([*fixed, case.topology, f"T = {case.horizon:,}", f"{case.trials} trials"])
    with chart_style():
        figure = Figure(figsize=(5.6, 4.2), layout="constrained")
        axes = figure.subplots()
        for number, (label, points) in enumerate(lines.items()):
            x, mean, sd = np.array(points).T
            draw_band(axes, x, mean, sd, number, label=label, marker="o" if is_sweep else "")
        if is_sweep:
            axes.set_xticks(x)
        else:
            axes.set_xlim(0, case.horizon)
        kind = "group" if chart.of_group else "individual"
        axes.set(xlabel=chart.across, ylabel=f"{kind} regret, mean ± sd", ylim=(0, None))
        axes.set_title(setting, fontsize=9, color="#5b6672")
        figure.suptitle(chart.title, x=0.01, ha="left", fontweight="bold")
        figure.legend(loc="outside lower center", ncols=3, fontsize=9)
        save_png(figure, path)
