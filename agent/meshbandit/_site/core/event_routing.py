"""Hands each of a visitor's events to every experiment that holds the visitor's key."""

from collections import Counter
from collections.abc import Iterable

from meshbandit._serving import digest_of
from meshbandit._site.core.tracked import TrackedExperiment

_MOST_NAMES, _OTHER_NAMES = 64, "(other)"


class EventRouting:
    """An event for a visitor who is in no experiment is ordinary, and is only counted."""

    def __init__(self) -> None:
        self.running: Iterable[TrackedExperiment] = ()
        self.unmatched = Counter[str]()

    def track(
        self, key: str, event: str, value: float, id: str | None, now: float
    ) -> dict[int, bool]:
        """By experiment that holds the key, whether it has counted the event.

        If one must refuse it, none has taken it.
        """
        digest = digest_of(None if id is None else f"{event}\n{id}")
        holders = [
            (each.tracker, own)
            for each in self.running
            if (own := each.tracker.holder_of(key, event, digest)) is not None
        ]
        if not holders:
            has_room = event in self.unmatched or len(self.unmatched) < _MOST_NAMES
            self.unmatched[event if has_room else _OTHER_NAMES] += 1
        return {each.number: each.track(own, event, value, digest, now) for each, own in holders}
