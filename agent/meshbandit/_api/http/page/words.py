"""An answer as the status page shows it. The page's script only lays these texts out."""

from msgspec import Struct

from meshbandit._results import (
    Briefing,
    LiveStatus,
    Wording,
    briefing_of,
    count_cells,
    interval,
    number,
)


class ShownArm(Struct, frozen=True):
    """A row of the table of arms. Its cells are by heading."""

    name: str
    state: str
    cells: dict[str, str]


class ShownAnswer(Struct, frozen=True):
    """The answer in English, for people. Its wording may change from one release to the next."""

    briefing: Briefing
    arms: list[ShownArm]
    table_note: str


def shown_answer(status: LiveStatus) -> ShownAnswer:
    """The arms keep their order, so that the table does not jump as the page refreshes."""
    experiment = status.experiment
    assert experiment is not None
    answer, counts = experiment.answer, count_cells(experiment.counts.rewards or {})
    wording = Wording(
        answer,
        status=status.status,
        experiment=experiment.experiment,
        warnings=status.warnings,
        events=experiment.counts.events or {},
        odd_contexts=experiment.counts.odd_contexts or {},
        unmatched_events=status.unmatched_events,
    )
    implied_gaps = answer.gaps() if answer.comparison is None else None
    arms = []
    for arm in answer.estimates:
        cells = {"state": wording.remark(arm) or wording.state(arm), **wording.cells(arm)}
        if implied_gaps is not None:
            gap = implied_gaps.get(arm)
            cells["behind by"] = f"{number(gap.mean)} ({interval(gap)})" if gap else ""
        arms.append(ShownArm(arm, wording.state(arm), cells | counts[arm]))
    return ShownAnswer(briefing_of(wording), arms, wording.intervals_note())
