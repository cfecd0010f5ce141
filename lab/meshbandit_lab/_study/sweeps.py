"""``sweep``: ``simulate`` on every combination of some settings' values."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from meshbandit._base import InputError, counted
from meshbandit._base.system import log
from meshbandit._serving import checkpoints
from meshbandit_coordinator._results import claimed_folder
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._settings import resolved_settings, scenario_text
from meshbandit_lab._simulation import Simulation, check_simulable, job_of, run_trials
from meshbandit_lab._study.arguments import check_names, problem_from
from meshbandit_lab._study.fingerprints import Fingerprints, fingerprints
from meshbandit_lab._study.finished import FinishedTrials, holds_a_sweep
from meshbandit_lab._study.outcomes import CaseTrials, records_of
from meshbandit_lab._study.results import warnings_about
from meshbandit_lab._study.study import Study
from meshbandit_lab._study.table import Table
from meshbandit_lab._study.variations import combinations
from meshbandit_lab._wording import Show, progress_bar


class Sweep(Study, Table):
    """What ``sweep`` returns: the rows of ``sweep.csv``, with the curves and trials behind them."""

    def __init__(self, outcomes: list[CaseTrials]) -> None:
        self._all_outcomes = outcomes
        super().__init__(self.table())

    def _outcomes(self) -> list[CaseTrials]:
        return self._all_outcomes


@dataclass(frozen=True, eq=False)
class SweepCase:
    """One policy at one combination: a row of the table."""

    problem: Problem
    varied: dict[str, Any]
    policy: str
    fingerprints: Fingerprints

    @property
    def title(self) -> str:
        return _title({**self.varied, "policy": self.policy})

    @property
    def trials(self) -> range:
        return range(self.problem.scenario.simulation.trials)


class SweepPlan:
    """A sweep whose combinations have all been checked, and of which nothing has run yet."""

    def __init__(
        self,
        scenario: str | PathLike[str] | None,
        vary: Mapping[str, Any],
        settings: Mapping[str, Any],
        workers: int | None,
        scheduler: str | None,
    ) -> None:
        if not vary:
            raise InputError("a sweep needs a setting to vary, such as --vary agents=8,32,128")
        check_names([*vary, *(name for name in settings if settings[name] is not None)], "a sweep")
        self._workers, self._scheduler = workers, scheduler
        self._cases: list[SweepCase] = []
        for combination in combinations(vary, settings):
            try:
                with problem_from(scenario, combination.settings) as problem:
                    check_simulable(problem, workers, scheduler)
                    self._cases += [
                        SweepCase(problem, combination.labels, label, fingerprints(problem, label))
                        for label in problem.policies
                    ]
            except InputError as error:
                if not combination.labels:
                    raise
                raise InputError(f"with {_title(combination.labels)}: {error}") from error

    @property
    def out(self) -> str | None:
        """The folder that the scenario file names, if it does."""
        return self._cases[0].problem.scenario.mesh.out

    def scenario_text(self) -> str:
        """A scenario file with the settings that all combinations share."""
        first = self._cases[0]
        settings = resolved_settings(first.problem.scenario)
        return scenario_text(
            {name: settings[name] for name in settings if name not in first.varied}
        )

    def run(self, folder: Path | None, show: Show) -> Sweep:
        """Run the trials that the folder lacks, and write the tables and figures into it."""
        finished = FinishedTrials(folder, [case.fingerprints for case in self._cases])
        self._run_missing(finished, show)
        caveats = (warnings_about(case.problem) for case in self._cases)
        for caveat in dict.fromkeys(chain.from_iterable(caveats)):
            log.warning("%s", caveat)
        result = Sweep(
            [
                CaseTrials(
                    case.varied,
                    case.policy,
                    checkpoints(case.problem.scenario.mesh.horizon),
                    [finished[case.fingerprints.current][number] for number in case.trials],
                    case.problem.scenario.simulation.personal > 0,
                )
                for case in self._cases
            ]
        )
        if folder is not None:
            result.to_csv(folder / "sweep.csv")
            result.curves().to_csv(folder / "curves.csv")
            result.trials().to_csv(folder / "trials.csv")
            show("drawing", 0, 1)
            result.save_figures(folder)
        return result

    def _run_missing(self, finished: FinishedTrials, show: Show) -> None:
        missing = {
            case: numbers
            for case in self._cases
            if (
                numbers := [
                    each for each in case.trials if each not in finished[case.fingerprints.current]
                ]
            )
        }
        total = sum(len(case.trials) for case in self._cases)
        done = total - sum(map(len, missing.values()))
        text = f"resuming after {counted(done, 'trial')} of {total:,}" if done else "simulating"
        show(text, done, total)
        orders = {
            case: (job_of(case.problem, case.problem.policies[case.policy]), numbers)
            for case, numbers in missing.items()
        }
        for case, trials in run_trials(orders, self._workers, self._scheduler):
            simulation = Simulation(case.problem, case.policy, trials)
            finished.add(case.fingerprints.current, case.title, records_of(simulation))
            for warning in simulation.warnings():
                log.warning("with %s: %s", case.title, warning)
            done += len(trials)
            show(text, done, total)


def sweep_folder(out: str | PathLike[str] | None) -> AbstractContextManager[Path]:
    """Claim the folder of an earlier sweep, to resume it, or else one that holds no result."""
    if out is None:
        return claimed_folder(None)
    return claimed_folder(str(out), is_resumed=holds_a_sweep(Path(out)))


def sweep(
    scenario: str | PathLike[str] | None = None,
    *,
    vary: Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """Simulate every combination of the values in ``vary``, and return the tidy table.

    ``vary`` has a list of values for each setting, or a dict of them by label. Values and
    ``settings`` are those of ``simulate``. With ``out``, finished trials, tables and figures go
    into that folder, and the same call resumes from it. Without it, nothing is written.

    >>> table = sweep(vary={"agents": [2, 4]}, policy="tally", trials=2, progress=False)
    >>> [(row["agents"], row["policy"], row["trials"]) for row in table]
    [(2, 'tally', 2), (4, 'tally', 2)]
    """
    plan = SweepPlan(scenario, vary, settings, workers, scheduler)
    with (
        nullcontext() if out is None else sweep_folder(out) as folder,
        progress_bar() if progress else nullcontext(lambda *_: None) as show,
    ):
        return plan.run(folder, show)


def _title(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={label}" for name, label in labels.items())
