"""The arms that were dropped, and what beat each of them."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from meshbandit._base import Count
from meshbandit._mesh.messages import Compared
from meshbandit._policies.split.evidence.comparison import PairGap


class Exit(msgspec.Struct, frozen=True, array_like=True):
    """The periods and requests counted when an arm was dropped, and its gap to what beat it.

    ``compared`` has those of the requests that the gap is about.
    """

    periods: Count
    requests: Count
    behind: dict[Count, PairGap]
    compared: Compared | None = None


def defeats(dropped: Mapping[int, Exit]) -> Iterator[tuple[int, int, PairGap]]:
    """Each dropped arm, the arm that beat it, and their gap. An arm comes after what beat it.

    Arms that beat each other in a circle would be left out, but only damaged evidence has any.
    """
    losers: dict[int, list[tuple[int, PairGap]]] = {}
    for arm, exit in dropped.items():
        for ahead, gap in list(exit.behind.items())[:1]:
            losers.setdefault(ahead, []).append((arm, gap))
    winners = [arm for arm in losers if arm not in dropped]
    while winners:
        ahead = winners.pop()
        for arm, gap in losers.get(ahead, ()):
            yield arm, ahead, gap
            winners.append(arm)


def after_retiring(dropped: Mapping[int, Exit], retired: int) -> dict[int, Exit]:
    """What a retired arm had beaten is beaten by whatever had beaten it, which may be nothing."""
    above = dropped[retired].behind if retired in dropped else {}
    exits = {}
    for arm, exit in dropped.items():
        behind = {ahead: gap for ahead, gap in exit.behind.items() if ahead != retired}
        if not behind and retired in exit.behind:
            behind = {ahead: exit.behind[retired] + gap for ahead, gap in above.items()}
        if arm != retired:
            exits[arm] = replace(exit, behind=behind)
    return exits
