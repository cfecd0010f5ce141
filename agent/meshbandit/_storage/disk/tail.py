"""The journal's latest writes of live choices and rewards, in plain files beside the database.

Each request must be stored before it is answered. Appending to a file costs a fraction of an SQLite
transaction, so such writes gather here until the next transaction takes them all into the database.
A file may be emptied only once that transaction has been synced, and new writes come meanwhile. So
there are two files, which take turns.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import msgspec

from meshbandit._base.system import for_owner_only, sync_file
from meshbandit._storage.disk.journal_file import TAIL_SUFFIXES, checksum

_HEADER = struct.Struct("<QII")  # The write's number, and the length and checksum of its body.
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(dict[int, bytes]).decode


class _Record(NamedTuple):
    write: int
    body: bytes
    end: int  # In its file.


class Tail:
    """Holds the writes that follow on from the database's last one, without a gap.

    What comes after those is cut off when it is opened: half a write that a kill interrupted, or
    writes whose forerunners are lost.
    """

    def __init__(self, database: Path, last_in_database: int) -> None:
        self.logs: defaultdict[int, list[bytes]] = defaultdict(list)  # The entries of each.
        self.last_found = last_in_database
        with ExitStack() as resources:
            paths = [Path(f"{database}{suffix}") for suffix in TAIL_SUFFIXES]
            files = [
                resources.enter_context(open(path, "a+b", buffering=0, opener=for_owner_only))
                for path in paths
            ]
            found = [list(_whole_records(path.read_bytes())) for path in paths]
            bodies = {each.write: each.body for records in found for each in records}
            while self.last_found + 1 in bodies:
                self.last_found += 1
                for log, entry in _decode(bodies[self.last_found]).items():
                    self.logs[log].append(entry)
            self._last_in = dict.fromkeys(files, 0)  # By file, its last write. 0 if it is empty.
            for path, file, records in zip(paths, files, found, strict=True):
                kept = [each for each in records if each.write <= self.last_found]
                self._last_in[file], _, end = kept[-1] if kept else (0, b"", 0)
                if path.stat().st_size > end:
                    file.truncate(end)
                    sync_file(file.fileno())  # New writes will have the numbers of those cut off.
            self._file, self._spare = sorted(files, key=lambda file: -self._last_in[file])
            self._resources = resources.pop_all()

    def append(self, write: int, entries: dict[int, bytes]) -> None:
        """Add an entry to each of some logs."""
        body, file = _encode(entries), self._file
        record = _HEADER.pack(write, len(body), checksum(body, write)) + body
        while record:  # A disk that is filling up takes a part, and then raises.
            record = record[file.write(record) :]
        self._last_in[file] = write
        for log, entry in entries.items():
            self.logs[log].append(entry)

    def make_room(self, safe_in_database: int) -> None:
        """Empty each file that has no write after that one, and go on in an empty file if any."""
        for file, last in self._last_in.items():
            if 0 < last <= safe_in_database:
                file.truncate(0)
                self._last_in[file] = 0
        if self._last_in[self._file] and not self._last_in[self._spare]:
            self._file, self._spare = self._spare, self._file

    def sync(self, after: int) -> None:
        """Sync the writes after that one. Any thread may call it."""
        for file, last in self._last_in.items():
            if last > after:
                sync_file(file.fileno())

    def close(self) -> None:
        self._resources.close()


def _whole_records(data: bytes) -> Iterator[_Record]:
    """Up to the first that is damaged or out of order."""
    end = last = 0
    while len(data) >= (start := end + _HEADER.size):
        write, length, expected = _HEADER.unpack_from(data, end)
        body = data[start : start + length]
        if len(body) != length or checksum(body, write) != expected or write <= last:
            return
        end, last = start + length, write
        yield _Record(write, body, end)
