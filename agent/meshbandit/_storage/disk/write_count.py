"""A count of a journal's writes, kept in a small file beside it.

SQLite reads its write-ahead log up to the first frame whose checksum is wrong, and drops the rest
without a word, since that is also what a crash in mid-write looks like. Only a record outside the
database can show that finished writes were among those dropped.
"""

import os
import struct
from pathlib import Path

from meshbandit._base.system import log

_LAYOUT = struct.Struct("<qq")  # The count, then its bits inverted as a check.


class WriteCount:
    """The number of the last write that the journal finished.

    It is never synced, so that keeping it costs one small system call. It survives kill -9, but
    after a power cut it may be too low.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)

    def read(self) -> int:
        """Return the count, or 0 if there is none to trust."""
        data = os.pread(self._file, _LAYOUT.size, 0)
        count, check = _LAYOUT.unpack(data.ljust(_LAYOUT.size, b"\0"))
        if check == ~count:
            return int(count)
        if data:
            log.warning("%s is damaged, so any writes lost before now go unnoticed", self._path)
        return 0

    def write(self, count: int) -> None:
        os.pwrite(self._file, _LAYOUT.pack(count, ~count), 0)

    def close(self) -> None:
        os.close(self._file)
