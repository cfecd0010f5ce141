"""Knows in which start of the agent each choice was made, and gives choices their ids.

An id is TAG-EXPERIMENT-NONCE-SERIAL. The tag stands for the site and the run.
A journal that was rolled back or copied gives out serial numbers again, so each
start draws a new nonce, and an id whose nonce is not that of its serial number is unknown.

A site forgets a choice once it is settled, but a late or further reward must still reach the second
score. So the id of a counted choice ends in _ARM_WEIGHT, and then in _EPOCH_PERIOD if it has any.
"""

import re
from bisect import bisect_right
from functools import lru_cache
from itertools import count
from operator import attrgetter
from zlib import crc32

from meshbandit._base import MARK_BITS
from meshbandit._serving.choices.records import Chosen, Record
from meshbandit._serving.sampler import Pick

_UNTRACKED = "u"  # Ends the id of a choice that waits for no reward.
_PASSING = "x"
_WEIGHT_UNITS = 100
_ENDING = re.compile(r"_([0-9]{1,4})_([0-9]{1,12})(?:_([0-9]{1,18})_([0-9]{1,18}))?\Z")
_first_serial = attrgetter("first_serial")


@lru_cache(maxsize=1_024)
def experiment_of(prefix: str) -> int:
    """The number of the experiment, from an id up to its last dash. May raise a ValueError."""
    parts = prefix.split("-")
    return int(parts[1]) if len(parts) > 1 else 0


@lru_cache(maxsize=1_024)
def _ending(arm: int, weight: float, epoch: int | None, period: int | None) -> str:
    if not weight:
        return ""
    numbers = arm, round(weight * _WEIGHT_UNITS), epoch, period
    return "".join(f"_{number}" for number in numbers if number is not None)


def pick_in(id: str) -> Pick | None:
    """The counted pick that an id's rewards are credited to, if the id names one."""
    if (match := _ENDING.search(id)) is None:
        return None
    epoch, period = (None if number is None else int(number) for number in match.groups()[2:])
    return Pick(int(match[1]), True, None, epoch, period, int(match[2]) / _WEIGHT_UNITS)


class Start(Record):
    """One start of the agent."""

    first_serial: int
    nonce: str  # As in its ids: EXPERIMENT-NONCE-. Ids of experiment 0 may lack both.


class Starts:
    """The starts whose choices may still wait or stick, with the oldest first."""

    def __init__(self, tag: str, starts: list[Start]) -> None:
        self.all, self._tag = starts, f"{tag}-"
        self._passing = count()
        self._note_latest()

    def _note_latest(self) -> None:
        self._latest_serial = self.all[-1].first_serial
        self._latest_prefix = self._tag + self.all[-1].nonce

    def add(self, first_serial: int, nonce: str) -> None:
        if self.all[-1].first_serial == first_serial:
            self.all.pop()  # It made no choice.
        self.all.append(Start(first_serial, nonce))
        self._note_latest()

    def forget_before(self, serial: int) -> None:
        del self.all[: max(0, bisect_right(self.all, serial, key=_first_serial) - 1)]

    def id_of(self, chosen: Chosen) -> str:
        """Text that no other choice gets."""
        serial = chosen.serial
        prefix = self._latest_prefix if serial >= self._latest_serial else self._prefix(serial)
        mark = "" if chosen.is_tracked else _UNTRACKED
        pick = chosen.own or chosen.pick
        return f"{prefix}{serial}{mark}{_ending(pick.arm, pick.weight, pick.epoch, pick.period)}"

    def parse(self, id: str) -> tuple[int, bool]:
        """An id's serial number, or -1 if it is not ours, and whether the choice was tracked."""
        id = id.partition("_")[0]
        try:
            serial = int(id.rpartition("-")[2].removesuffix(_UNTRACKED))
        except ValueError:
            return -1, False
        prefix = self._latest_prefix if serial >= self._latest_serial else self._prefix(serial)
        if id == f"{prefix}{serial}":
            return serial, True
        # The nonces of starts that have no waiting choice or key left are no longer known.
        is_forgotten = serial < self.all[0].first_serial and self.has_tag(id)
        if is_forgotten or id == f"{prefix}{serial}{_UNTRACKED}":
            return serial, not id.endswith(_UNTRACKED)
        return -1, False

    def mark_of(self, serial: int) -> int:
        """For a ticket: a few bits of the id's beginning, which another journal would not have."""
        prefix = self._latest_prefix if serial >= self._latest_serial else self._prefix(serial)
        return crc32(prefix.encode()) % (1 << MARK_BITS)

    def passing_id(self) -> str:
        """For an answer of which nothing is kept."""
        return f"{self._latest_prefix}{_PASSING}{next(self._passing)}"

    def is_passing(self, id: str) -> bool:
        return self.has_tag(id) and id.rpartition("-")[2].startswith(_PASSING)

    def has_tag(self, id: str) -> bool:
        return id.startswith(self._tag)

    def _prefix(self, serial: int) -> str:
        return self._tag + self._of(serial).nonce

    def _of(self, serial: int) -> Start:
        return self.all[max(0, bisect_right(self.all, serial, key=_first_serial) - 1)]
