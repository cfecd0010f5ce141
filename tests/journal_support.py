"""Leaves journals as a kill, a bad disk or a full one would."""

import os
import resource
import shutil
import signal
from contextlib import closing, contextmanager
from pathlib import Path

from meshbandit._storage.disk import Journal


def stored_in(folder):
    with closing(Journal(folder, "agent")) as journal:
        return journal.stored.in_memory()


def killed_after(changes, folder):
    """Leave in `folder` what kill -9 would leave after these changes were saved."""
    running = folder.with_name("running")
    with closing(Journal(running, "agent")) as journal:
        for change in changes:
            journal.save(change)
        return shutil.copytree(running, folder)


def flip(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@contextmanager
def no_room():
    """Make every write to a file fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def refuse_writes(journal):
    """Make every later write to this one journal fail."""
    journal._database.execute("PRAGMA query_only = ON")
    with Path(os.devnull).open("rb") as unwritable:
        os.dup2(unwritable.fileno(), journal._tail._file.fileno())
