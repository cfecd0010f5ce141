"""Knows in which start of the agent each choice was made, and gives choices their ids.

A journal that was rolled back or copied gives out serial numbers again. So an id also holds a
random nonce of the start, and a reward whose nonce is not its serial number's is refused.
"""

from bisect import bisect_right
from operator import attrgetter

from meshbandit._rewards.choices.records import Chosen, Record

_UNTRACKED = "u"  # Ends the id of a choice that waits for no reward.
_first_serial = attrgetter("first_serial")


class Start(Record):
    """One start of the agent."""

    first_serial: int
    nonce: str  # It ends with a dash. Empty for the choices of release 0.1, whose ids have none.
    down_seconds: float  # In all, before this start.


class Starts:
    """The starts whose choices may still wait or stick, with the oldest first."""

    def __init__(self, starts: list[Start]) -> None:
        self.all = starts

    def add(self, first_serial: int, nonce: str, down_seconds: float) -> None:
        total = self.all[-1].down_seconds + down_seconds
        if self.all[-1].first_serial == first_serial:
            self.all.pop()  # It made no choice.
        self.all.append(Start(first_serial, nonce, total))

    def forget_before(self, serial: int) -> None:
        del self.all[: max(0, bisect_right(self.all, serial, key=_first_serial) - 1)]

    def down_since(self, serial: int) -> float:
        """How long the agent has been down since it made this choice."""
        return self.all[-1].down_seconds - self._of(serial).down_seconds

    def id_of(self, chosen: Chosen) -> str:
        """The part of a choice's id that tells it from the experiment's others at this site."""
        start = self.all[-1]
        nonce = (start if chosen.serial >= start.first_serial else self._of(chosen.serial)).nonce
        return (
            f"{nonce}{chosen.serial}"
            if chosen.is_tracked
            else f"{nonce}{chosen.serial}{_UNTRACKED}"
        )

    def parse(self, text: str) -> tuple[int, bool] | None:
        """An id's serial number, and whether the choice was tracked. None if it is not ours."""
        head, dash, number = text.rpartition("-")
        digits = number.removesuffix(_UNTRACKED)
        if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
            return None
        serial, start = int(digits), self.all[-1]
        if serial < start.first_serial:
            start = self._of(serial)
        is_known = start.nonce == head + dash or serial < start.first_serial  # Or too old to tell.
        is_plain = digits[0] != "0" or digits == "0"
        return (serial, len(digits) == len(number)) if is_known and is_plain else None

    def _of(self, serial: int) -> Start:
        return self.all[max(0, bisect_right(self.all, serial, key=_first_serial) - 1)]
