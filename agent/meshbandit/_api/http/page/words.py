"""An answer as the status page shows it. The page's script only lays these texts out."""

from msgspec import Struct

from meshbandit._results import Answer, Wording, interval, number


class ShownArm(Struct, frozen=True):
    """A row of the table of arms. Its cells are by heading."""

    name: str
    state: str
    cells: dict[str, str]


class ShownAnswer(Struct, frozen=True):
    """The answer in English, for people. Its wording may change from one release to the next."""

    headline: str
    paragraphs: list[str]
    arms: list[ShownArm]
    table_note: str


def shown_answer(answer: Answer) -> ShownAnswer:
    """The arms keep their order, so that the table does not jump as the page refreshes."""
    wording = Wording(answer)
    implied_gaps = answer.gaps() if answer.comparison is None else None
    arms = []
    for arm in answer.estimates:
        cells = {"state": wording.remark(arm) or wording.state(arm), **wording.cells(arm)}
        if implied_gaps is not None:
            gap = implied_gaps.get(arm)
            cells["behind by"] = f"{number(gap.mean)} ({interval(gap)})" if gap else ""
        arms.append(ShownArm(arm, wording.state(arm), cells))
    paragraphs = [wording.verdict(), *(wording.notes() or [wording.requests_note()])]
    return ShownAnswer(wording.headline(), paragraphs, arms, wording.intervals_note())
