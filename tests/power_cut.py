"""A simulated power cut: it copies a folder with only what had been synced."""

import os
import threading
from pathlib import Path

_LONGEST_HANG_SECONDS = 60  # So that a test which fails while syncs hang still ends.


def _path_of(descriptor):
    """A file that was opened without a name shows none in /proc, even once it has one."""
    link = Path(f"/proc/self/fd/{descriptor}")
    shown, number = link.readlink(), link.stat().st_ino
    if shown.name.startswith("#"):
        with os.scandir(shown.parent) as entries:
            return next((Path(each) for each in entries if each.inode() == number), shown)
    return shown


class Disk:
    """Notes what each sync of this process makes safe. While `flowing` is clear, syncs hang."""

    def __init__(self, monkeypatch):
        self.syncs = []  # Each one's path and thread.
        self.flowing, self.error, self.hangs = threading.Event(), None, 0
        self.flowing.set()
        self._contents, self._names = {}, {}
        monkeypatch.setattr(os, "fsync", self._sync)

    def _sync(self, descriptor):
        path = _path_of(descriptor)
        self.syncs.append((path, threading.current_thread()))
        if path.is_dir():
            self._names[path] = {each.name for each in path.iterdir()}
            return
        # SQLite syncs the database itself, so that is taken as it is whenever its log is synced.
        paths = {path, Path(str(path).removesuffix("-wal"))}
        contents = {each: each.read_bytes() for each in paths if each.exists()}
        if not self.flowing.is_set():
            self.hangs += 1
            self.flowing.wait(_LONGEST_HANG_SECONDS)
        if self.error is not None:
            raise self.error
        self._contents |= contents

    def of(self, folder):
        """The syncs of files in a folder."""
        return [(path, thread) for path, thread in self.syncs if path.parent == folder]

    def cut(self, folder, copy):
        """The worst case: no unsynced write has reached the disk, but every truncation has."""
        copy.mkdir()
        for name in self._names.get(folder, ()):
            path = folder / name
            if path.is_file():
                now = path.read_bytes()
                synced = self._contents.get(path, now if name.endswith(".sqlite") else b"")
                if "-tail" in name and not now.startswith(synced):
                    synced = b""
                (copy / name).write_bytes(now if name.endswith(".writes") else synced)
        return copy
