"""`durable` in a scenario reaches agents that were started without the flag."""

import pytest
from support import run_mesh

from meshbandit._storage import Journal

FULL, NORMAL = 2, 1  # SQLite's numbers for PRAGMA synchronous.


@pytest.mark.parametrize(("durable", "expected"), [(True, FULL), (False, NORMAL)])
async def test_agents_sync_as_the_scenario_says(tmp_path, monkeypatch, durable, expected):
    last_setting, save = {}, Journal.save

    def note_and_save(journal, changes):
        (last_setting[journal.path],) = journal._database.execute("PRAGMA synchronous").fetchone()
        save(journal, changes)

    monkeypatch.setattr(Journal, "save", note_and_save)
    settings = {"agents": 2, "arms": 2, "horizon": 6, "state": tmp_path, "durable": durable}
    await run_mesh(tmp_path, lambda site: {"state": tmp_path / site}, **settings)
    assert list(last_setting.values()) == [expected] * 3


async def test_an_agent_without_a_journal_says_that_it_cannot_be_durable(tmp_path, caplog):
    await run_mesh(tmp_path, agents=2, arms=2, horizon=6, state=tmp_path, durable=True)
    assert caplog.text.count("the run is durable, but this agent has no --state") == 2
