"""Remembers each key's choice, in memory or in the journal, and forgets the old ones."""

from collections import OrderedDict
from functools import lru_cache
from hashlib import blake2b
from itertools import takewhile

from msgspec.structs import replace

from meshbandit._serving.choices.records import Chosen, Record
from meshbandit._serving.choices.table import RowTable
from meshbandit._storage import Changes, Rows, Schema

_DIGEST_BYTES = 16
_BATCH_KEYS = 24  # Each key dirties a page of its own, so a small batch keeps the pause short.
_BATCHES_AT_ONCE = 4  # Forgotten in one call, beyond as many as have been added since the last.


class KeyBatch(Record):
    """Keys that were stored together, so that they can be found again when they are old."""

    last_serial: int
    last_time: float
    digests: bytes


class KeysState(Schema):
    """The table has the ``count`` keys of choices with serial numbers from ``first`` to ``end``."""

    count: int = 0
    first: int = 0
    end: int = 0


class StickyKeys:
    """The table holds a digest in place of each key, and is written apart from snapshots."""

    def __init__(self, rows: Rows, experiment: int) -> None:
        self._choices = RowTable(rows, experiment, b"k", Chosen)
        self._batches = RowTable(rows, experiment, b"b", KeyBatch)
        self._states = RowTable(rows, experiment, b"n", KeysState)
        self._state = self._states.get(0) or KeysState()
        self._recent: OrderedDict[str, Chosen] = OrderedDict()  # Not in the table.
        self._changed: dict[bytes, Chosen] = {}  # In the table, but since shown another arm.
        self._oldest: KeyBatch | None = None
        self._forgotten: list[KeyBatch] = []  # Still to be deleted.
        self._added_batches = 0

    def __len__(self) -> int:
        return len(self._recent) + self._state.count

    @property
    def has_changes(self) -> bool:
        return len(self._recent) + len(self._changed) >= _BATCH_KEYS or bool(self._forgotten)

    def first_serial(self) -> int | None:
        """No key has a choice from before this one."""
        if self._state.count:
            return self._state.first
        return next((chosen.serial for chosen in self._recent.values()), None)

    def get(self, key: str) -> Chosen | None:
        chosen = self._recent.get(key)
        if chosen is not None or not self._state.count:
            return chosen
        digest = _digest(key)
        return self._changed.get(digest) or self._choices.get(digest)

    def show(self, key: str, shown: Chosen | None) -> None:
        """Note what the key was last shown in place of its own choice, which it keeps."""
        own = self.get(key)
        if own is None or (shown is not None and shown.serial < own.serial):
            return  # A replayed event may be older than the table.
        changed = replace(own, key=None, shown=shown and replace(shown, key=None))
        if key in self._recent:
            self._recent[key] = changed
        else:
            self._changed[_digest(key)] = changed

    def put(self, key: str, chosen: Chosen) -> None:
        if chosen.serial >= self._state.end:  # A replayed event may be older than the table.
            self._recent[key] = chosen
            self._recent.move_to_end(key)

    def forget(self, before_time: float, before_serial: int) -> bool:
        """Drop some keys whose choices are older than both of these. True if more may be."""

        def is_old(time: float, serial: int) -> bool:
            return time < before_time and serial < before_serial

        if not self._state.count:
            old = takewhile(lambda each: is_old(each.time, each.serial), self._recent.values())
            for _ in list(old):
                self._recent.popitem(last=False)
            return False
        most, self._added_batches = _BATCHES_AT_ONCE + self._added_batches, 0
        self._oldest = self._oldest or self._batches.scan(self._state.first, 1)[0]
        if not is_old(self._oldest.last_time, self._oldest.last_serial):
            return False
        batches = self._batches.scan(self._state.first, most)
        self._forgotten = list(
            takewhile(lambda each: is_old(each.last_time, each.last_serial), batches)
        )
        return len(self._forgotten) == most

    def spill(self, changes: Changes) -> None:
        """Bring the table up to date, and free the memory."""
        if not (self._recent or self._changed or self._forgotten):
            return
        for digest, chosen in self._changed.items():
            self._choices.put(changes, digest, chosen)
        for batch in self._forgotten:
            self._delete(changes, batch)
        entries = [(_digest(key), chosen) for key, chosen in self._recent.items()]
        for start in range(0, len(entries), _BATCH_KEYS):
            self._add(changes, entries[start : start + _BATCH_KEYS])
        self._states.put(changes, 0, self._state)
        self._recent.clear()
        self._changed, self._forgotten = {}, []

    def _add(self, changes: Changes, entries: list[tuple[bytes, Chosen]]) -> None:
        for digest, chosen in entries:
            self._choices.put(changes, digest, replace(chosen, key=None))
        digests = b"".join(digest for digest, _ in entries)
        self._batches.put(changes, chosen.serial, KeyBatch(chosen.serial, chosen.time, digests))
        self._state.count += len(entries)
        self._state.end = chosen.serial + 1
        self._added_batches += 1

    def _delete(self, changes: Changes, batch: KeyBatch) -> None:
        for start in range(0, len(batch.digests), _DIGEST_BYTES):
            digest = batch.digests[start : start + _DIGEST_BYTES]
            chosen = self._choices.get(digest)
            if chosen is not None and chosen.serial <= batch.last_serial:  # Else it came back.
                self._choices.put(changes, digest, None)
            self._state.count -= 1
        self._batches.put(changes, batch.last_serial, None)
        self._state.first, self._oldest = batch.last_serial + 1, None


@lru_cache(maxsize=4 * _BATCH_KEYS)  # A new key is looked up, and soon after stored.
def _digest(key: str) -> bytes:
    return blake2b(key.encode(), digest_size=_DIGEST_BYTES).digest()
