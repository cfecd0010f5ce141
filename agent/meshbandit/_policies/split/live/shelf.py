"""Holds one metric's open periods: a few ready for use, and the rest compressed.

A period has numbers for every arm and segment, and most are zero or alike until requests come. So a
compressed one takes room by what was served, and it is written to the journal only when it changes.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping

import msgspec

from meshbandit._policies.split.live.open_periods import BookState, Cut, OpenPeriod, PackedPeriod
from meshbandit._policies.split.live.periods import Period
from meshbandit._storage import dumps, read_schema, resuming

_FEWEST_READY = 2  # The current period, and the one that was last looked up.
_NUMBERS_IN_A_PERIOD = 400  # Its other fields take about as long to write as so many numbers.
_ROW_BYTES = 500  # Likewise, for what any row costs.


class Shelf(Mapping[Period, OpenPeriod]):
    """Oldest first. Change a period before looking up another, which may pack the first away."""

    def __init__(
        self,
        state: BookState,
        metric: int,
        window_seconds: float,
        most_numbers: int,
        on_unsaved: Callable[[int], None],
    ) -> None:
        """``on_unsaved`` hears of the bytes that ``spill`` will have to give."""
        self.ready, self._cuts = state.periods, state.cuts
        self._metric, self._window_seconds = metric, window_seconds
        self._most_numbers = most_numbers  # In the periods that are ready.
        self._all: dict[Period, PackedPeriod | None] = dict.fromkeys(sorted(self.ready))
        self._in_rows: set[Period] = set()
        self._unsaved: set[Period] = set()  # Their rows are out of date.
        self._on_unsaved = on_unsaved

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Period]:
        return iter(self._all)

    def __contains__(self, name: object) -> bool:
        return name in self._all

    def __getitem__(self, name: Period) -> OpenPeriod:
        if name not in self.ready:
            self.put(period := self.peek(name))
            return period
        return self.ready[name]

    def peek(self, name: Period) -> OpenPeriod:
        """To read and not to change, so that no other period need be packed away."""
        if (packed := self._all[name]) is None:
            return self.ready[name]
        with resuming():
            period = read_schema(zlib.decompress(packed.body), OpenPeriod)
        if serial := self._cut_at(packed):
            period.empty(serial)
        return period

    def put(self, period: OpenPeriod) -> None:
        self.ready[period.period], self._all[period.period] = period, None
        numbers = _NUMBERS_IN_A_PERIOD + period.numbers
        while len(self.ready) > max(_FEWEST_READY, self._most_numbers // numbers):
            self._pack(next(each for each in self.ready.values() if each.ended is not None))

    def pop(self, name: Period) -> OpenPeriod:
        period = self[name]
        del self._all[name], self.ready[name]
        if name in self._in_rows:
            self._unsaved.add(name)
            self._on_unsaved(_ROW_BYTES)
        else:
            self._unsaved.discard(name)
        while self._cuts and not (self._all and next(iter(self._all)) <= self._cuts[0].last):
            del self._cuts[0]
        return period

    def _pack(self, period: OpenPeriod) -> None:
        name, body = period.period, zlib.compress(dumps(period), 1)
        del self.ready[name]
        self._all[name] = PackedPeriod(
            self._metric,
            name,
            period.requests,
            period.waiting,
            period.closed_at,
            period.is_sealed,
            period.first_serial,
            body,
        )
        self._unsaved.add(name)
        self._on_unsaved(_ROW_BYTES + len(body))

    def cut(self, now: float, serial: int) -> None:
        """Empty each period that has a window open. A packed one is emptied as it is unpacked."""
        if not self._all:
            return
        cut = Cut(now, serial, next(reversed(self._all)))
        for period in self.ready.values():
            if cut.empties(period, self._window_seconds):
                period.empty(serial)
        if len(self.ready) < len(self._all):
            self._cuts.append(cut)

    def _cut_at(self, packed: PackedPeriod) -> int:
        """The serial number of the last cut that has yet to empty it, or 0."""
        for cut in reversed(self._cuts):
            if cut.serial > packed.first_serial and cut.empties(packed, self._window_seconds):
                return cut.serial
        return 0

    def outline(self, name: Period) -> OpenPeriod | PackedPeriod | None:
        """A period, which stays packed unless a cut has yet to empty it."""
        packed = self._all.get(name)
        return self.get(name) if packed is None or self._cut_at(packed) else packed

    def outlines(self) -> list[OpenPeriod | PackedPeriod]:
        """To count requests with, and unpack nothing. Some that have none are left out."""
        return [
            packed or self.ready[name]
            for name, packed in self._all.items()
            if not (self._cuts and packed and self._cut_at(packed))
        ]

    def spill(self) -> Iterator[tuple[bytes, bytes | None]]:
        """The rows that have changed. The periods that are ready go into the snapshot itself."""
        for name in sorted(self._unsaved):
            key = b"".join(number.to_bytes(8) for number in (self._metric, *name))
            if (packed := self._all.get(name)) is not None:
                self._in_rows.add(name)
                yield key, msgspec.msgpack.encode(packed)
            elif name in self._in_rows:
                self._in_rows.remove(name)
                yield key, None
        self._unsaved.clear()

    def load(self, rows: Iterable[PackedPeriod]) -> None:
        """A period that is ready is newer than its row."""
        packed = {each.period: each for each in rows}
        self._in_rows = set(packed)
        self._all = dict(sorted((packed | self._all).items()))
