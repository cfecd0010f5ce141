"""``simulate``: many trials of some policies on one instance, with no sockets."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from meshbandit._base import RunError
from meshbandit._base.system import log
from meshbandit_coordinator._scenario import Problem, doubts_about_log
from meshbandit_lab._simulation import Simulation, Trial, check_simulable, trials_of
from meshbandit_lab._study.arguments import check_names, problem_from
from meshbandit_lab._study.outcomes import CaseTrials, records_of
from meshbandit_lab._study.study import Study


class Results(Study, dict[str, Simulation]):
    """From ``simulate``: a dict of each policy's ``Simulation``. It prints as a table."""

    @classmethod
    def of(cls, problem: Problem, trials: dict[str, dict[int, Trial]]) -> "Results":
        """``trials`` are by policy and number. A policy that has none is left out."""
        return cls(
            (label, Simulation(problem, label, trials[label]))
            for label in problem.policies
            if trials.get(label)
        )

    def _outcomes(self) -> list[CaseTrials]:
        return [
            CaseTrials({}, label, each.slots.tolist(), records_of(each), each.personal > 0)
            for label, each in self.items()
        ]


def warnings_about(problem: Problem, simulations: Iterable[Simulation] = ()) -> list[str]:
    """What a reader of these results must know, beyond their figures."""
    own = [text for each in simulations for text in each.warnings()]
    return [*problem.caveats, *doubts_about_log(problem), *own]


def simulate(
    scenario: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> Results:
    """Simulate each policy, and return the results under the policies' specs.

    ``settings`` are the flags of ``meshbandit simulate`` with underscores, and override the
    scenario file. ``means`` may also be an array or a data frame with a row per site, ``rewards``
    a data frame, ``topology`` a networkx graph, and a policy a class, or a pair of a class and a
    dict of its settings. Nothing is written to disk.
    If the trials cannot all be run, the ``RunError`` holds the finished ones as ``results``.

    >>> results = simulate(policy=["drrb", "tally"], trials=4, horizon=20_000)
    >>> results["drrb"].regret.shape[:2], int(results["drrb"].wrong.sum())
    ((4, 8), 0)
    >>> drrb, tally = results.table()
    >>> tally["regret"] < drrb["regret"]
    True
    """
    check_names(settings, "simulate()")
    with problem_from(scenario, settings) as problem:
        check_simulable(problem, workers, scheduler)
    trials: dict[str, dict[int, Trial]] = {label: {} for label in problem.policies}
    try:
        for label, finished in trials_of(problem, workers, scheduler):
            trials[label] |= finished
    except RunError as error:
        error.results = Results.of(problem, trials)  # type: ignore[attr-defined]
        raise
    results = Results.of(problem, trials)
    for text in warnings_about(problem, results.values()):
        log.warning("%s", text)
    return results
