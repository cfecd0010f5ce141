"""Many trials of some policies on one instance, with no sockets."""

import tempfile
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from meshbandit._base import InputError
from meshbandit._policies import Trial
from meshbandit._rewards import checkpoints
from meshbandit._runtime import find_policy
from meshbandit_coordinator._scenario import Problem, load_problem
from meshbandit_coordinator._settings import SETTINGS, flag, load_scenario
from meshbandit_lab._simulation.jobs import job_of
from meshbandit_lab._simulation.simulation import Simulation
from meshbandit_lab._simulation.workers import run_trials

_WORKING_ARRAYS = 30  # Of sites × arms, in one worker's trial.


def simulate(
    scenario: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> dict[str, Simulation]:
    """Simulate each policy, and return the results under the policies' specs.

    ``settings`` are the flags of ``meshbandit simulate`` with underscores, and override the
    scenario file. ``means`` may also be an array with a row per site. Nothing is written to disk.

    >>> results = simulate(policy=["drrb", "tally"], trials=4, horizon=20_000)
    >>> results["drrb"].regret.shape[:2], int(results["drrb"].wrong.sum())
    ((4, 8), 0)
    >>> bool(results["tally"].regret[..., -1].mean() < results["drrb"].regret[..., -1].mean())
    True
    """
    for name in settings:
        if name == "out" or (name in SETTINGS and "simulate" not in SETTINGS[name].commands):
            raise InputError(f"simulate() has no use for {name}")
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(settings.get("means"), str | PathLike | None):
            settings["means"] = _as_table(settings["means"], Path(folder) / "means.csv")
        problem = load_problem(
            load_scenario(None if scenario is None else Path(scenario), settings)
        )
    check_simulable(problem, workers, scheduler)
    trials: dict[str, list[Trial]] = {label: [] for label in problem.policies}
    for label, chunk in trials_of(problem, workers, scheduler):
        trials[label] += chunk
    return {label: Simulation(problem, label, done) for label, done in trials.items()}


def trials_of(
    problem: Problem, workers: int | None, scheduler: str | None
) -> Iterator[tuple[str, list[Trial]]]:
    """Each policy's trials in order, some at a time."""
    for label, policy in problem.policies.items():
        for chunk in run_trials(
            job_of(problem, policy), problem.scenario.trials, workers, scheduler
        ):
            yield label, chunk


def check_simulable(problem: Problem, workers: int | None, scheduler: str | None) -> None:
    scenario = problem.scenario
    if problem.table is None:
        raise InputError("a simulation needs rewards: give --means or --rewards, not --arm-names")
    if workers is not None and (workers < 1 or scheduler is not None):
        raise InputError("--workers must be 1 or more, and is not used with --scheduler")
    for name, is_set in (("delay", scenario.delay > 0), ("traffic", scenario.traffic > 1)):
        for label, policy in problem.policies.items():
            if is_set and not find_policy(policy).serves_live:
                raise InputError(f"{flag(name)} models live use, which {label} does not have")
    sites, arms = len(problem.sites), len(problem.arms)
    kept = 2 * scenario.trials * len(problem.policies) * (len(checkpoints(scenario.horizon)) + arms)
    needed, free = 8 * sites * (kept + _WORKING_ARRAYS * arms), psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{scenario.trials:,} trials of {sites:,} sites and {arms:,} arms need about"
            f" {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is free"
        )


def _as_table(means: Any, path: Path) -> Path:
    """An array goes through the same reader as a file, and so through the same checks."""
    try:
        rows = np.array(means, float)
    except (TypeError, ValueError):
        rows = np.zeros(0)
    if rows.ndim != 2:
        raise InputError("means must be a file, or an array of numbers with a row per site")
    lines = [["site", *(f"arm-{arm}" for arm in range(rows.shape[1]))]]
    lines += [[f"site-{site}", *map(repr, row)] for site, row in enumerate(rows.tolist())]
    path.write_text("".join(",".join(line) + "\n" for line in lines), encoding="utf-8")
    return path
