"""Asking all agents where they stand, and telling a lost site from a cut link by their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from meshbandit._base import listing

_POKE_SECONDS = 0.3


class StatusPoll:
    """Pokes some sites from ``start`` on, until each has answered or the time is up."""

    def __init__(self, sites: set[int], start: float, seconds: float) -> None:
        self.number = int(start * 1_000)  # Grows even across restarts, so no old answer counts.
        self.seconds = seconds
        self.answered: set[int] = set()
        self.seeks_loss = False
        self._sites, self._poke_at, self._deadline = sites, start, start + seconds

    def hear(self, site: int, poke: int) -> None:
        if poke >= self.number and site in self._sites:
            self.answered.add(site)

    def due_pokes(self, now: float) -> list[int]:
        if now < self._poke_at:
            return []
        self._poke_at = now + _POKE_SECONDS
        return sorted(self._sites - self.answered)

    def is_over(self, now: float) -> bool:
        return self.answered == self._sites or now > self._deadline


@dataclass(frozen=True)
class Loss:
    sites: set[int]
    cuts: set[tuple[int, int]]

    def describe(
        self, names: Sequence[str], patience_seconds: float, gone: Mapping[int, str]
    ) -> str:
        causes = [
            f"{names[site]} was lost: {gone[site]}" for site in sorted(self.sites & gone.keys())
        ]
        if silent := [names[site] for site in sorted(self.sites - gone.keys())]:
            causes.append(f"{listing(silent)} fell silent for over {patience_seconds:g} s")
        pairs = listing(f"{names[a]} and {names[b]}" for a, b in sorted(self.cuts))
        return (
            "; ".join(causes)
            or f"the link between {pairs} was down for over {patience_seconds:g} s"
        )


def find_loss(
    members: set[int],
    answered: set[int],
    done: set[int],
    gone: set[int],
    silent: Mapping[int, list[int]],
) -> Loss:
    """What is lost, given who answered, who has finished or left, and whom each one cannot hear.

    An agent that is only out of the coordinator's reach harms nobody. But once something else is
    lost, it could not learn of the next epoch, so it goes too.
    """
    absent = members - answered
    complaints = {(site, other) for site in answered for other in silent.get(site, ())}
    cuts = {(min(pair), max(pair)) for pair in complaints if pair[1] in answered}
    is_last_missing = answered <= done and bool(absent - done)
    return Loss(absent if complaints or is_last_missing or gone - done else set(), cuts)
