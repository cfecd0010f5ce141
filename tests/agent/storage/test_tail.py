"""Writes of live choices gather in the journal's tail, and are as safe there as in the database."""

import shutil
from contextlib import closing
from random import Random

import pytest
from journal_support import flip, killed_after, no_room, stored_in

from meshbandit import RunError
from meshbandit._storage import Changes, Stored
from meshbandit._storage.disk import Journal, Syncing

START = Changes({"part": b"start"})
ENTRIES = [b"entry %d" % number for number in range(50)]
TAIL = "agent.sqlite-tail"


@pytest.fixture
def killed(tmp_path):
    appended = [Changes(logs={0: entry}) for entry in ENTRIES]
    return killed_after([START, *appended], tmp_path / "killed")


def test_a_kill_loses_nothing_and_only_the_owner_can_read_it(killed):
    assert ENTRIES[-1] in (killed / TAIL).read_bytes()
    assert (killed / TAIL).stat().st_mode & 0o077 == 0
    stored = stored_in(killed)
    assert (stored.logs, stored.lost_writes) == ({0: ENTRIES}, 0)


@pytest.mark.parametrize("seed", range(5))
def test_any_mix_of_writes_and_restarts_reads_back_as_it_would_from_memory(tmp_path, seed):
    random, expected = Random(seed), Stored()
    for start in range(6):
        with closing(Journal(tmp_path, "agent", random.choice(list(Syncing)))) as journal:
            assert journal.stored.in_memory() == expected
            for number in range(random.choice((0, 1, 20, 1_500))):
                logs = random.sample(range(3), random.randint(1, 2))
                changes = Changes(logs=dict.fromkeys(logs, b"%d %d" % (start, number)))
                if random.random() < (0.1 if number < 20 else 0.0005):
                    changes.cleared_logs = [random.randrange(3)]
                journal.save(changes)
                expected.apply(changes)
                if random.random() < 0.02:
                    journal.sync()
            assert all(tail.stat().st_size < 100_000 for tail in tmp_path.glob(f"{TAIL}*"))


def test_every_cut_and_every_flipped_byte_is_counted_as_a_loss(tmp_path):
    appended = [Changes(logs={0: entry}) for entry in ENTRIES[:2]]
    killed = killed_after([START, *appended], tmp_path / "killed")
    data = (killed / TAIL).read_bytes()
    for place in range(len(data)):
        for damaged in data[:place], flip(data, place):
            (killed / TAIL).write_bytes(damaged)
            stored, whole = stored_in(killed), 2 * place // len(data)
            assert (stored.logs.get(0, []), stored.lost_writes) == (ENTRIES[:whole], 2 - whole)


def test_writes_go_on_after_half_a_write_that_was_never_acknowledged(killed):
    with (killed / TAIL).open("ab") as file:
        file.write(b"half")
    with closing(Journal(killed, "agent")) as journal:
        for entry in b"first", b"second":
            journal.save(Changes(logs={0: entry}))
    stored = stored_in(killed)
    assert (stored.logs, stored.lost_writes) == ({0: [*ENTRIES, b"first", b"second"]}, 0)


def test_a_kill_before_the_tail_is_emptied_repeats_nothing(killed):
    data = (killed / TAIL).read_bytes()
    with closing(Journal(killed, "agent")) as journal:
        journal.save(Changes({"part": b"later"}))
    (killed / TAIL).write_bytes(data)
    stored = stored_in(killed)
    assert (stored.logs, stored.lost_writes) == ({0: ENTRIES}, 0)


def test_a_tail_is_lost_with_the_write_before_it(killed):
    (killed / "agent.sqlite-wal").write_bytes(b"")
    stored = stored_in(killed)
    assert (stored.parts, stored.logs, stored.lost_writes) == ({}, {}, 1 + len(ENTRIES))


def test_a_journal_that_is_moved_away_or_cleared_leaves_no_entries(killed, tmp_path):
    moved = shutil.copytree(killed, tmp_path / "moved")
    (moved / "agent.sqlite").unlink()
    with closing(Journal(killed, "agent")) as journal:
        journal.clear()
    assert stored_in(moved) == stored_in(killed) == Stored()
    assert ENTRIES[0] in (moved / f"{TAIL}.old").read_bytes()


def test_a_full_disk_refuses_the_write_and_keeps_the_others(killed):
    with closing(Journal(killed, "agent")) as journal:
        journal.save(START)
        with pytest.raises(RunError, match="cannot write the journal"), no_room():
            journal.save(Changes(logs={0: b"refused"}))
    stored = stored_in(killed)
    assert (stored.logs, stored.lost_writes) == ({0: ENTRIES}, 0)
