"""The thread that syncs a journal's log ahead of its checkpoints."""

import os
import threading
from contextlib import closing

from support import DEADLINE_SECONDS

from meshbandit._state import Changes
from meshbandit._storage import Journal, log_flusher


def test_a_slow_or_failing_flush_holds_up_no_write_and_loses_none(tmp_path, monkeypatch):
    def slow_sync(descriptor):
        synced.append(os.fstat(descriptor).st_ino)
        assert all_written.wait(DEADLINE_SECONDS)
        raise OSError("the disk says no")

    synced, all_written = [], threading.Event()
    monkeypatch.setattr(log_flusher, "_sync", slow_sync)
    threads = set(threading.enumerate())
    with closing(Journal(tmp_path, "agent")) as journal:
        for _ in range(500):
            journal.save(Changes(events=[b"event"]))
        all_written.set()
        log = (tmp_path / "agent.sqlite-wal").stat().st_ino
    assert synced == [log] and set(threading.enumerate()) <= threads
    with closing(Journal(tmp_path, "agent")) as journal:
        assert len(journal.stored.events) == 500
