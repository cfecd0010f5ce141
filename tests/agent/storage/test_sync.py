"""What a journal holds after a power cut, and who waits for its syncs."""

import asyncio
import errno
import threading
from contextlib import closing
from random import Random

import pytest
from journal_support import stored_in
from power_cut import Disk
from support import eventually

from meshbandit import RunError
from meshbandit._storage import Changes
from meshbandit._storage.disk import GroupSync, Journal, Syncing


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@pytest.fixture
def journal(disk, tmp_path):
    with closing(Journal(tmp_path / "state", "agent", Syncing.BEFORE_ANSWERS)) as opened:
        opened.save(Changes({"part": b"start"}))
        yield opened
        disk.flowing.set()


@pytest.mark.parametrize("seed", range(3))
def test_a_cut_at_any_point_keeps_exactly_what_was_synced(journal, disk, tmp_path, seed):
    random, entries, synced = Random(seed), [], []
    for step in range(60):
        entries.append(b"%d" % step)
        parts = {"part": entries[-1]} if random.random() < 0.3 else {}
        journal.save(Changes(parts, logs={0: entries[-1]}))
        if random.random() < 0.3:
            journal.sync()
            synced = list(entries)
        stored = stored_in(disk.cut(tmp_path / "state", tmp_path / f"cut-{step}"))
        assert (stored.logs.get(0, []), stored.lost_writes) == (synced, 0)


def test_a_restart_before_the_cut_lets_go_of_nothing_that_was_synced(journal, disk, tmp_path):
    journal.save(Changes(logs={0: b"acknowledged"}))
    journal.sync()
    journal.save(Changes({"part": b"takes the tail in, and is not synced"}))
    killed = tmp_path / "killed"
    killed.mkdir()
    for path in (tmp_path / "state").iterdir():
        (killed / path.name).write_bytes(path.read_bytes())
    with closing(Journal(killed, "agent", Syncing.BEFORE_ANSWERS)) as again:
        again.save(Changes({"part": b"nor is this"}))
        assert any(b"acknowledged" in tail.read_bytes() for tail in killed.glob("*-tail*"))


def test_acknowledged_writes_that_a_cut_took_are_counted(journal, disk, tmp_path):
    journal.syncing = Syncing.SOON
    journal.sync()
    for entry in b"one", b"two":
        journal.save(Changes(logs={0: entry}))
    assert stored_in(disk.cut(tmp_path / "state", tmp_path / "cut")).lost_writes == 2


def test_the_tail_stays_small_though_a_write_always_comes_before_the_sync(journal, tmp_path):
    for _ in range(200):
        journal.save(Changes({"part": b"new"}))
        journal.save(Changes(logs={0: bytes(100)}))
        journal.sync()
    assert sum(tail.stat().st_size for tail in (tmp_path / "state").glob("*-tail*")) < 1_000


async def test_writes_that_come_during_a_sync_share_the_next(journal, disk, tmp_path):
    journal.sync()
    disk.syncs.clear(), disk.flowing.clear()
    sent, failures = [], []
    with closing(GroupSync(journal, failures.append)) as syncs:
        for number in range(20):
            journal.save(Changes(logs={0: b"entry"}))
            syncs.then(lambda number=number: sent.append(number))
            await eventually(lambda: disk.syncs)
        assert sent == []
        disk.flowing.set()
        await syncs.wait()
    assert (sent, failures, len(disk.syncs)) == (list(range(20)), [], 2)
    assert threading.current_thread() not in [thread for _, thread in disk.syncs]


async def test_after_a_failed_sync_nothing_is_sent_although_the_disk_recovers(journal, disk):
    sent, failures, disk.error = [], [], OSError(errno.EIO, "Input/output error")
    with closing(GroupSync(journal, failures.append)) as syncs:
        for _ in range(2):
            syncs.then(lambda: sent.append("a message"))
            with pytest.raises(RunError, match="Input/output error"):
                await syncs.wait()
            disk.error = None
        with pytest.raises(RunError, match="Input/output error"):
            await asyncio.to_thread(journal.sync)
    assert failures and not sent
