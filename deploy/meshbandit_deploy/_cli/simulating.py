"""``simulate`` and ``sweep`` as commands: with a progress bar, and saved even when cut short."""

import json
import shlex
import sys
import time
from pathlib import Path
from typing import Any

from meshbandit._base import RunError
from meshbandit_coordinator._results import claimed_folder, result_file, write_result
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._summaries import FORMAT
from meshbandit_deploy._hosting import WrittenSummary, add_report, progress_bar
from meshbandit_lab._simulation import Trial, check_simulable, sheets, trials_of
from meshbandit_lab._study import Results, SweepPlan, Table, sweep_folder, warnings_about

# A terminal is too narrow for these.
_ONLY_SAVED = ("messages_se", "requests_to_decision_se", "bytes", "bytes_se")


def simulate_and_save(
    problem: Problem, workers: int | None, scheduler: str | None, *, report: bool
) -> WrittenSummary:
    check_simulable(problem, workers, scheduler)
    with claimed_folder(problem.scenario.mesh.out) as folder:
        summary, results = _simulate_into(folder, problem, workers, scheduler)
        if report:
            add_report(folder)
            if results:
                results.save_figures(folder)
    return summary, folder


def _simulate_into(
    folder: Path, problem: Problem, workers: int | None, scheduler: str | None
) -> tuple[dict[str, Any], Results]:
    started = time.monotonic()
    trials: dict[str, dict[int, Trial]] = {}
    total, status, reason = (
        problem.scenario.simulation.trials * len(problem.policies),
        "complete",
        None,
    )
    try:
        with progress_bar() as show:
            show("simulating", 0, total)
            for label, chunk in trials_of(problem, workers, scheduler):
                trials.setdefault(label, {}).update(chunk)
                show("simulating", sum(map(len, trials.values())), total)
    except KeyboardInterrupt:
        status, reason = "interrupted", "stopped by SIGINT"
    except RunError as error:
        status, reason = "failed", str(error)
    results = Results.of(problem, trials)
    summary: dict[str, Any] = {
        "format": FORMAT,
        "status": status,
        "reason": reason,
        "results": [each.summary() for each in results.values()],
        "warnings": warnings_about(problem, results.values()),
        "seconds": {"total": round(time.monotonic() - started, 3)},
    }
    if results:
        results.curves().to_csv(folder / "curves.csv")
    write_result(folder, problem, summary, sheets(list(results.values())))
    return summary, results


def sweep_and_save(plan: SweepPlan, out: str | None, *, as_json: bool) -> int:
    """Run or resume a sweep and show its table. Gives the exit code."""
    with sweep_folder(out) as folder:
        advice = (
            "the finished trials are kept, and the same command with"
            f" --out {shlex.quote(str(folder))} resumes"
        )
        try:
            with progress_bar() as show:
                table = plan.run(folder, show)
        except KeyboardInterrupt:
            print(f"interrupted: {advice}", file=sys.stderr)
            return 130
        except RunError as error:
            raise RunError(f"{error}; {advice}") from error
        with result_file(folder / "scenario.toml") as file:
            file.write(plan.scenario_text())
    if as_json:
        print(json.dumps(table, indent=2))
    else:
        shown = Table({name: row[name] for name in row if name not in _ONLY_SAVED} for row in table)
        print(f"{shown!r}\n\nThe tables and figures are in {folder}")
    return 0
