"""The journal's latest writes of live choices and rewards, in a plain file beside the database.

Each request must be stored before it is answered. Appending to a file costs a fraction of an SQLite
transaction, so such writes gather here until the next transaction takes them all into the database.
"""

import os
import struct
from collections import defaultdict
from pathlib import Path

import msgspec

from meshbandit._storage.journal_file import checksum

_HEADER = struct.Struct("<QII")  # The write's number, and the length and checksum of its body.
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(dict[int, bytes]).decode


class Tail:
    """Holds the writes that follow on from the database's last one, without a gap.

    Anything else in the file is cut off when it is opened: half a write that a kill interrupted,
    writes that the database has already, or writes whose forerunners are lost.
    """

    def __init__(self, path: Path, last_in_database: int) -> None:
        self.logs: defaultdict[int, list[bytes]] = defaultdict(list)  # The entries of each.
        self.last_found = last_in_database
        self._file = open(path, "a+b", buffering=0, opener=_for_owner_only)  # noqa: SIM115
        self._file.seek(0)
        data, end = self._file.read(), 0
        while len(data) >= (start := end + _HEADER.size):
            write, length, expected = _HEADER.unpack_from(data, end)
            body = data[start : start + length]
            is_whole = len(body) == length and checksum(body, write) == expected
            if not is_whole or write != self.last_found + 1:
                break
            for log, entry in _decode(body).items():
                self.logs[log].append(entry)
            self.last_found, end = write, start + length
        self._file.truncate(end)

    def append(self, write: int, entries: dict[int, bytes]) -> None:
        """Add an entry to each of some logs."""
        body = _encode(entries)
        record = _HEADER.pack(write, len(body), checksum(body, write)) + body
        while record:  # A disk that is filling up takes a part, and then raises.
            record = record[self._file.write(record) :]
        for log, entry in entries.items():
            self.logs[log].append(entry)

    def clear(self) -> None:
        """Call it once the database has all of ``logs``."""
        if self.logs:
            self._file.truncate(0)
            self.logs.clear()

    def close(self) -> None:
        self._file.close()


def _for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)  # It holds visitors' keys.
