"""Runs that release 0.1.0 left under kill -9 go on here, over sockets, to the release's result.

The archive has a folder for each run, with its inputs, and:

    state/        the journals, with their -wal files, laid out as by `meshbandit run --state`
    agents.json   each site's flags and, in a live run, the ids of the choices that still wait
    expected/     the result that the release gave when it resumed from a copy of those journals
"""

import asyncio
import json
import shutil
import sys
import tomllib
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from live_support import command, drive, join
from support import DEADLINE_SECONDS, ROOT, hub, options_for, summary_of

from meshbandit._api.process import Measurer
from meshbandit._site.runtime import serve
from meshbandit_lab._report import write_report
from samples import learned

KILLED_MIDWAY = [
    *("drrb", "drrb-tight", "tally-reward", "tally-decide", "gossip-ucb", "dis-ucb", "dpe2"),
    *("plug-in", "site-rewards", "measuring", "evicted"),
]
LIVE = ["live-tally", "live-drrb", "live-before-start"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    shutil.unpack_archive(ROOT / "tests/samples/1/killed-runs.tar.xz", folder, filter="data")
    return folder


@pytest.fixture
def killed(archive, name, tmp_path, monkeypatch):
    """Work in a copy of the run's folder. Gives its settings, its agents and its expected end."""
    monkeypatch.chdir(shutil.copytree(archive / name, tmp_path / name))
    monkeypatch.setattr(sys, "path", sys.path[:])  # Loading a user's code adds its folder.
    scenario = tomllib.loads(Path("scenario.toml").read_text())
    yield (
        {key.replace("-", "_"): value for key, value in scenario.items()},
        json.loads(Path("agents.json").read_text()),
        json.loads(Path("expected/summary.json").read_text()),
    )
    sys.modules.pop("greedy", None)


def resumed_agent(coordinator, number, site, flags):
    common = {"state": Path(f"state/agent-{number}"), "trace": True}
    if "pull" in flags:
        options = options_for(coordinator, site, feed="measured", **common)
        return serve(options, [Measurer(flags["pull"], None, DEADLINE_SECONDS, 0)])
    if "rewards" in flags:
        flags = {"feed": "file", "rewards": Path(flags["rewards"])}
    return serve(options_for(coordinator, site, **common, **flags))


@pytest.mark.parametrize("name", [*KILLED_MIDWAY, "before-start", "ending", "ended"])
async def test_a_run_with_a_horizon_ends_as_it_did_under_the_release(name, killed, caplog):
    settings, agents, expected = killed
    caplog.set_level("INFO", "meshbandit")
    if name == "ended":  # A new run begins, which would count the whole log.
        settings = {"replay": "sample", **settings}
    async with hub(Path(), state="state", **settings) as coordinator:
        running = [
            resumed_agent(coordinator, number, site, agent["flags"])
            for number, (site, agent) in enumerate(agents.items())
        ]
        async with asyncio.timeout(DEADLINE_SECONDS):
            summary, *_ = await asyncio.gather(coordinator.summary, *running)
    assert ("resuming run" in caplog.text) == (name != "ended")
    assert summary["status"] == "complete"
    assert learned(summary) == learned(expected)
    assert [epoch["sites"] for epoch in summary["epochs"]] == [
        epoch["sites"] for epoch in expected["epochs"]
    ]
    if name in KILLED_MIDWAY:  # Agents that started over would send every message again.
        sent = sum(len(trace.read_text().splitlines()) for trace in Path().glob("trace-*.jsonl"))
        assert 0 < sent < expected["communication"]["messages"]


@pytest.mark.parametrize("name", ["drrb-tight"])
def test_the_run_command_finds_the_journals_where_the_release_put_them(killed):
    _, _, expected = killed
    summary = summary_of("run", "scenario.toml", "--state", "state", "--out", "again")
    assert learned(summary) == learned(expected)  # Agents without their journals are refused.


@pytest.mark.parametrize("name", LIVE)
async def test_a_live_run_keeps_its_counts_and_takes_the_rewards_that_it_waited_for(killed):
    settings, sites, expected = killed
    async with hub(Path(), state="state", **settings) as coordinator, AsyncExitStack() as stack:
        agents = {}
        for number, (site, stored) in enumerate(sites.items()):
            joining = join(coordinator, site, state=f"state/agent-{number}")
            agent = agents[site] = await stack.enter_async_context(joining)
            assert all(agent.reward(id, 1.0) for id in stored["waiting"])
        async with asyncio.timeout(DEADLINE_SECONDS):
            while learned(summary := await command(coordinator, stop=False)) != learned(expected):
                await asyncio.sleep(0.1)
        for arm, counts in expected["rewards"].items():
            assert counts.items() <= summary["rewards"][arm].items()
        steady = dict(zip(("north", "south", "west"), agents.values(), strict=True))
        await drive(steady, lambda: all(agent.status()["decided"] for agent in agents.values()))
        assert (await command(coordinator, stop=True))["best_arm"] == "green"


@pytest.mark.parametrize("name", ["evicted", "measuring", "plug-in", "site-rewards", *LIVE])
def test_a_result_that_the_release_wrote_gives_its_report(killed):
    _, _, expected = killed
    page = write_report(Path("expected")).read_text()
    assert all(site in page for site in expected["pulls"])
