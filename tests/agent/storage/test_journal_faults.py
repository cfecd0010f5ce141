"""What a journal makes of the files that a kill, a bad disk or an earlier release leaves."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from journal_support import flip, killed_after, no_room, stored_in
from support import ROOT

from meshbandit import InputError, RunError
from meshbandit._storage import Changes
from meshbandit._storage.disk import Journal
from meshbandit._storage.disk.disk_rows import DiskRows

WRITES = 200


@pytest.fixture
def killed(tmp_path):
    return killed_after((Changes({str(n): b"part"}) for n in range(WRITES)), tmp_path / "killed")


def cut_log(folder, damage=lambda data: data[: len(data) // 2]):
    log = folder / "agent.sqlite-wal"
    log.write_bytes(damage(log.read_bytes()))


def test_a_kill_alone_loses_nothing(killed):
    stored = stored_in(killed)
    assert (len(stored.parts), stored.lost_writes) == (WRITES, 0)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: flip(data, 17),
        lambda data: flip(data, len(data) // 2),
    ],
    ids=["emptied", "halved", "last byte cut", "a bit in its header", "a bit in a frame"],
)
def test_writes_lost_with_a_damaged_log_are_counted_exactly(killed, damage):
    cut_log(killed, damage)
    stored = stored_in(killed)
    assert stored.lost_writes == WRITES - len(stored.parts) > 0


@pytest.mark.parametrize(
    "last",
    [Changes({"part": b"new"}), Changes({"part": b"new"}, logs={0: b"a"}), Changes({}, ["part"])],
    ids=["a part", "several rows", "only deletions"],
)
def test_every_kind_of_write_is_counted(tmp_path, last):
    killed = killed_after([Changes({"part": b"old"}), last], tmp_path / "killed")
    assert stored_in(shutil.copytree(killed, tmp_path / "whole")).lost_writes == 0
    cut_log(killed, lambda data: data[:-1])
    stored = stored_in(killed)
    assert (stored.parts, stored.lost_writes) == ({"part": b"old"}, 1)


def test_a_loss_is_reported_until_a_write_has_had_the_chance_to_record_it(killed):
    cut_log(killed)
    lost = stored_in(killed).lost_writes
    with closing(Journal(killed, "agent")) as journal:
        assert journal.stored.lost_writes == lost > 0
        journal.save(Changes({"noted": b"the loss"}))
    assert stored_in(killed).lost_writes == 0


def test_clearing_is_no_loss(killed):
    with closing(Journal(killed, "agent")) as journal:
        journal.clear()
    stored = stored_in(killed)
    assert (stored.parts, stored.lost_writes) == ({}, 0)


def test_a_damaged_count_is_not_taken_for_a_loss(killed, caplog):
    count = killed / "agent.writes"
    count.write_bytes(flip(count.read_bytes(), 3))
    assert stored_in(killed).lost_writes == 0
    assert "agent.writes is damaged" in caplog.text


def test_moving_a_journal_away_starts_afresh_although_its_log_stays(killed):
    (killed / "agent.sqlite").rename(killed / "moved")
    stored = stored_in(killed)
    assert (stored.parts, stored.lost_writes) == ({}, 0)


def test_a_full_disk_at_the_start_is_not_called_damage(killed):
    with pytest.raises((InputError, RunError), match="disk space") as refusal, no_room():
        Journal(killed, "agent")
    assert "damaged" not in str(refusal.value) and "move it" not in str(refusal.value)
    assert len(stored_in(killed).parts) == WRITES


def test_a_kill_during_the_first_switch_to_the_log_is_rolled_back(tmp_path):
    # That switch is the one write that goes through SQLite's rollback journal.
    stored_in(tmp_path / "running")
    with closing(sqlite3.connect(tmp_path / "running/agent.sqlite")) as database:
        database.executescript(
            "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1;"
            "BEGIN; CREATE TABLE half_written AS SELECT zeroblob(100000);"
        )
        killed = shutil.copytree(tmp_path / "running", tmp_path / "killed")
    assert (killed / "agent.sqlite-journal").exists()
    assert stored_in(killed).parts == {}


def test_checkpoints_reach_the_disk_itself_on_macos(tmp_path):
    with closing(Journal(tmp_path, "agent")) as journal:
        assert journal._database.execute("PRAGMA checkpoint_fullfsync").fetchone() == (1,)


def format_of(folder):
    with closing(sqlite3.connect(folder / "agent.sqlite")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(ROOT / "tests/samples/1/journals.zip", tmp_path)
    return min(tmp_path.glob("live/**/agent.sqlite")).parent


def test_an_earlier_journal_is_converted_once_when_it_is_opened(released):
    assert format_of(released) == 1
    first = stored_in(released)
    assert "site" in first.parts and first.logs and len(first.rows) > 0
    assert format_of(released) == 3
    assert stored_in(released) == first and first.lost_writes == 0


def test_a_conversion_that_fails_leaves_the_journal_to_the_earlier_release(released, monkeypatch):
    def contents():
        with closing(sqlite3.connect(released / "agent.sqlite")) as database:
            return list(database.iterdump())

    def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    before = contents()
    monkeypatch.setattr(DiskRows, "write", fail)  # The last step of the transaction.
    with pytest.raises(RunError, match="disk is full"):
        Journal(released, "agent")
    assert contents() == before and format_of(released) == 1
