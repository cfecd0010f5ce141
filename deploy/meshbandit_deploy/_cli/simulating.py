"""``meshbandit simulate``: trials with a progress bar, saved even when they are cut short."""

import time
from pathlib import Path
from typing import Any

from meshbandit._base import RunError
from meshbandit_coordinator._results import FORMAT, claimed_folder, write_result
from meshbandit_coordinator._scenario import Problem
from meshbandit_deploy._hosting import Result, add_report, progress_bar
from meshbandit_lab._simulation import Simulation, Trial, check_simulable, sheets, trials_of


def simulate_and_save(
    problem: Problem, workers: int | None, scheduler: str | None, *, report: bool
) -> Result:
    check_simulable(problem, workers, scheduler)
    with claimed_folder(problem.scenario.out) as folder:
        summary = _simulate_into(folder, problem, workers, scheduler)
        if report:
            add_report(folder)
    return summary, folder


def _simulate_into(
    folder: Path, problem: Problem, workers: int | None, scheduler: str | None
) -> dict[str, Any]:
    started = time.monotonic()
    trials: dict[str, list[Trial]] = {}
    total, status, reason = problem.scenario.trials * len(problem.policies), "complete", None
    try:
        with progress_bar() as show:
            show("simulating", 0, total)
            for label, chunk in trials_of(problem, workers, scheduler):
                trials.setdefault(label, []).extend(chunk)
                show("simulating", sum(map(len, trials.values())), total)
    except KeyboardInterrupt:
        status, reason = "interrupted", "stopped by SIGINT"
    except RunError as error:
        status, reason = "failed", str(error)
    simulations = [Simulation(problem, label, done) for label, done in trials.items()]
    summary: dict[str, Any] = {
        "format": FORMAT,
        "status": status,
        "reason": reason,
        "results": [each.summary() for each in simulations],
        "warnings": problem.caveats,
        "seconds": {"total": round(time.monotonic() - started, 3)},
    }
    write_result(folder, problem, summary, sheets(simulations))
    return summary
