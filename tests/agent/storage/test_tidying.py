"""A journal gives space back between its writes, and never as part of one."""

from contextlib import closing

from support import eventually, hub, options_for

from meshbandit._site.runtime import Agent
from meshbandit._storage import Changes
from meshbandit._storage.disk import Journal

LARGE = 6 * 2**20


def pages(journal):
    return journal._database.execute("PRAGMA page_count").fetchone()[0]


def write_and_remove(journal):
    journal.save(Changes({"large": bytes(LARGE)}))
    journal.save(Changes(removed_parts=["large"]))


def test_free_pages_go_back_a_few_at_a_time(tmp_path):
    with closing(Journal(tmp_path, "agent")) as journal:
        write_and_remove(journal)
        assert (before := pages(journal)) > LARGE / 2_048
        while journal.is_untidy:
            journal.tidy()
            assert before - pages(journal) <= 130
            before = pages(journal)
    assert journal.path.stat().st_size < LARGE / 2


async def test_an_agent_tidies_its_journal(tmp_path):
    async with (
        hub(tmp_path) as coordinator,
        Agent(options_for(coordinator, state=tmp_path / "s")) as agent,
    ):
        write_and_remove(journal := agent._files.journal)
        await eventually(lambda: journal.path.stat().st_size < LARGE / 2)


def test_a_cleared_journal_keeps_nothing_in_its_free_pages(tmp_path):
    with closing(Journal(tmp_path, "agent")) as journal:
        journal.save(Changes({"part": b"a secret" * 10_000}))
        journal.clear()
    assert not any(b"a secret" in path.read_bytes() for path in tmp_path.iterdir())
