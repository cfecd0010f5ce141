"""Journals under damage, a full disk and misuse: a clear error, and nothing destroyed."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from support import eventually, hub, options_for

from meshbandit import InputError, RunError
from meshbandit._site.runtime import Agent, serve
from meshbandit._storage import Changes
from meshbandit._storage.disk import Journal
from meshbandit_coordinator._membership import Outcome

ENDLESS = {"agents": 2, "arms": 2, "gap": 0, "horizon": 10**9, "on_loss": "wait"}


@pytest.fixture
def path(tmp_path):
    with closing(Journal(tmp_path, "agent")) as journal:
        journal.save(Changes({"part": b"precious" * 2_000}, logs={0: b"event"}))
    return journal.path


def test_it_reads_back_what_was_saved_and_only_its_owner_can(path):
    with closing(Journal(path.parent, "agent")) as journal:
        assert (journal.stored.parts["part"][:8], journal.stored.logs[0]) == (
            b"precious",
            [b"event"],
        )
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"not a database" * 100,
        lambda data: data.replace(b"precious", b"precioux", 1),
        lambda data: data[:4_096] + bytes(4_096) + data[8_192:],
    ],
    ids=["emptied", "cut short", "overwritten", "one byte", "a page"],
)
def test_a_damaged_journal_is_refused_and_left_as_it_is(path, damage):
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"agent\.sqlite: the journal is damaged"):
        Journal(path.parent, "agent")
    assert path.read_bytes() == damaged


def test_a_later_format_is_refused(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="format 4 needs a newer release"):
        Journal(path.parent, "agent")


def test_two_agents_cannot_share_a_folder(path):
    with closing(Journal(path.parent, "agent")), pytest.raises(InputError, match="another agent"):
        Journal(path.parent, "agent")


def test_a_journal_that_another_program_has_locked_is_not_called_damaged(path):
    with closing(sqlite3.connect(path)) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        with pytest.raises(InputError, match=r"cannot read the journal \(database is locked"):
            Journal(path.parent, "agent")


def test_a_full_disk_keeps_the_last_whole_state(path):
    with closing(Journal(path.parent, "agent")) as journal:
        journal._database.execute("PRAGMA max_page_count = 1")  # SQLite's own "disk is full".
        with pytest.raises(RunError, match="disk is full"):
            journal.save(Changes({"part": b"new"}, logs={0: bytes(10**6)}))
    with closing(Journal(path.parent, "agent")) as journal:
        assert (journal.stored.parts["part"][:8], journal.stored.logs[0]) == (
            b"precious",
            [b"event"],
        )


async def learn(options, rounds):
    """Join, learn up to some round, and go without a word."""
    async with Agent(options) as agent:
        await eventually(
            lambda: (
                agent.ended.done()
                or (agent.core.first_host and agent.core.first_host.message_counts.rounds >= rounds)
            )
        )
        return agent.ended.result() if agent.ended.done() else None


async def test_an_agent_sends_nothing_that_it_could_not_store_and_can_resume(tmp_path):
    async with hub(tmp_path, **ENDLESS) as coordinator, Agent(options_for(coordinator)) as other:
        options = options_for(coordinator, state=tmp_path / "s")
        async with Agent(options) as agent:
            await eventually(
                lambda: agent.core.first_host and agent.core.first_host.message_counts.rounds > 5
            )
            stored = agent.core.first_host.channels[
                agent.core.first_host.assignment.neighbours[0]
            ].sent
            agent._files.journal._database.execute("PRAGMA query_only = ON")
            with pytest.raises(RunError, match="cannot write the journal"):
                await agent.ended
        assert other.core.first_host.message_counts.rounds <= stored
        assert await learn(options, stored + 5) is None


async def test_the_journal_stays_bounded(tmp_path):
    sizes = []
    async with hub(tmp_path, **ENDLESS) as coordinator, Agent(options_for(coordinator)):
        for rounds in (100, 3_000):
            await learn(options_for(coordinator, state=tmp_path / "s"), rounds)
            sizes.append((tmp_path / "s/agent.sqlite").stat().st_size)
    assert sizes[1] <= sizes[0] + 4_096


async def test_a_journal_that_went_back_in_time_is_noticed(tmp_path):
    async with hub(tmp_path, **ENDLESS) as coordinator, Agent(options_for(coordinator)):
        options, path = options_for(coordinator, state=tmp_path / "s"), tmp_path / "s/agent.sqlite"
        await learn(options, 10)
        backup = path.read_bytes()
        await learn(options, 500)
        path.write_bytes(backup)
        with pytest.raises(RunError, match="older than the run"):
            await learn(options, 10**9)


async def test_another_runs_or_sites_state_is_refused_and_kept(tmp_path):
    state = tmp_path / "s"
    async with hub(tmp_path, **ENDLESS) as first, Agent(options_for(first, "site-1")):
        await learn(options_for(first, "site-0", state=state), 10)
        with pytest.raises(InputError, match="state of site site-0, not of site-1"):
            await serve(options_for(first, "site-1", state=state))
        async with hub(tmp_path, **ENDLESS) as second:
            with pytest.raises(InputError, match=f"holds run {first.session.record.run}"):
                await serve(options_for(second, state=state))
        assert await learn(options_for(first, "site-0", state=state), 1_000) is None


async def test_an_agent_that_missed_the_end_of_its_run_joins_the_next(tmp_path):
    hub_state, state = str(tmp_path / "hub"), tmp_path / "s"
    async with hub(tmp_path, state=hub_state, **ENDLESS) as first, Agent(options_for(first)):
        await learn(options_for(first, state=state), 10)
        first.session.lose(0, "gone", 0), first.session.lose(1, "gone", 0)
        first.stop(Outcome("complete"), final=True)
        await first.summary
    async with hub(tmp_path, state=hub_state, agents=2, arms=2) as second:
        await asyncio.gather(serve(options_for(second, state=state)), serve(options_for(second)))
        assert (await second.summary)["decided"]
