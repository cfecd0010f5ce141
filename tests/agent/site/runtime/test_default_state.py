"""Live processes with no --state: a restart resumes, and two meshes never share a folder."""

import asyncio
import json
import shutil
import stat
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest
from live_support import ARMS, call, command, join, live_hub, send
from support import TOKEN, cli, eventually, free_port, hub, options_for, until

import meshbandit
from meshbandit import InputError, RunError
from meshbandit._api.process import Measurer
from meshbandit._mesh.messages import EndExperiment
from meshbandit._site.runtime import Agent, serve

LIVE = {"policy": ["split"], "reward_window": 3_600, "min_duration": "0", "on_loss": "wait"}
FLAGS = "--policy", "split", "--reward-window", "1h", "--min-duration", 0, "--on-loss", "wait"


@pytest.fixture
def mesh(tmp_path):
    """Starts the coordinator with this name, always on one port unless another is given."""
    usual_port = free_port()

    def start(name="first", sites=("north",), port=usual_port, **more):
        place = {"bind": ("127.0.0.1", port), "state": tmp_path / name}
        return live_hub(tmp_path, sites, **place, **LIVE, **more)

    return start


@asynccontextmanager
async def placed(joining):
    async with joining as agent:
        await eventually(lambda: agent.status()["epoch"] is not None)
        yield agent


def folders(state_home):
    return sorted(state_home.glob("*/*"))


async def test_a_restart_resumes_with_the_coordinator_up_or_down(mesh, state_home, caplog):
    caplog.set_level("INFO", "meshbandit")
    async with mesh() as coordinator:
        async with placed(join(coordinator, "north")) as agent:
            first = agent.choose("visitor")
        async with join(coordinator, "north") as agent:
            assert agent.choose("visitor") == first
    async with join(coordinator, "north") as agent:
        assert agent.choose("visitor") == first and agent.reward(first.id, 1)
    (folder,) = folders(state_home)
    assert f"keeping state in {folder}" in caplog.text
    assert {stat.S_IMODE(each.stat().st_mode) for each in (folder, state_home)} == {0o700}


async def test_a_restart_before_the_other_sites_have_joined_loses_nothing(mesh, tmp_path):
    async with mesh(sites=["north", "south"]) as coordinator:
        async with join(coordinator, "north", decision_log=tmp_path / "log") as agent:
            first = agent.choose("visitor")
        async with join(coordinator, "north", decision_log=tmp_path / "log") as agent:
            assert agent.reward(first.id, 1)


@pytest.mark.parametrize("difference", ["port", "token", "scenario"])
async def test_another_mesh_gets_another_folder_and_the_first_is_kept(mesh, difference):
    async with mesh() as first, placed(join(first, "north")) as agent:
        choice = agent.choose("visitor")
    token = "another token" if difference == "token" else TOKEN
    other = {"port": {"port": free_port()}, "scenario": {"seed": 1}}.get(difference, {})
    async with (
        mesh("second", token=token, **other) as second,
        placed(meshbandit.join(second.url, site="north", token=token)) as agent,
    ):
        assert agent.status()["choices"] == 0
    async with mesh() as first, join(first, "north") as agent:
        assert agent.choose("visitor") == choice


@pytest.mark.parametrize("stays_up", [True, False])
async def test_a_coordinator_that_has_lost_its_journal_goes_on_with_the_run(mesh, stays_up):
    async with AsyncExitStack() as stack:
        async with mesh() as first:
            agent = await stack.enter_async_context(placed(join(first, "north")))
            choice = agent.choose("visitor")
            assert agent.reward(choice.id, 1)
        if not stays_up:
            await stack.aclose()
        async with mesh("empty") as second:
            if not stays_up:
                agent = await stack.enter_async_context(join(second, "north"))
            await eventually(lambda: second.session.record.run == first.session.record.run)
            assert agent.choose("visitor").arm == choice.arm
            summary = await command(second, stop=True)
            assert summary["rewards"][choice.arm]["rewarded"] == 1


async def test_a_restored_coordinator_that_hears_no_site_keeps_a_final_result(mesh, tmp_path):
    async with AsyncExitStack() as stack:
        async with mesh() as first:
            agent = await stack.enter_async_context(placed(join(first, "north")))
            assert agent.reward(agent.choose().id, 1)
        shutil.copytree(tmp_path / "first", tmp_path / "backup")
        async with mesh() as first:
            final = (await send(first, EndExperiment("default", [ARMS[0]]))).summary
    async with mesh("backup") as restored:
        restored.session.lose(0, "it is down", 0)
        assert await command(restored, stop=True) == final
    assert sum(each["rewarded"] for each in final["rewards"].values()) == 1


async def test_a_site_that_missed_the_end_leaves_its_counts_in_a_file(mesh, state_home):
    async with mesh() as first:
        async with placed(join(first, "north")) as agent:
            agent.choose()
        first.session.lose(0, "it is down", 0)
        await command(first, stop=True)
        await first.summary
    (folder,) = folders(state_home)
    async with mesh() as second, AsyncExitStack() as stack:
        with suppress(RunError):
            await stack.enter_async_context(join(second, "north", state=folder))
        await eventually(lambda: list(folder.glob("unreported-*.json")))
    (file,) = folder.glob("unreported-*.json")
    assert json.loads(file.read_text())["default"]["choices"] == 1


async def test_with_another_token_and_no_coordinator_nothing_is_resumed(mesh):
    async with mesh() as coordinator, placed(join(coordinator, "north")):
        pass
    with pytest.raises(RunError, match="no answer from a coordinator"):
        async with meshbandit.join(coordinator.url, site="north", token="other", join_timeout=0.3):
            pass


async def test_an_agent_that_resumed_alone_moves_to_the_run_that_it_is_told_of(mesh, state_home):
    async with mesh() as first, placed(join(first, "north")) as agent:
        agent.choose()
    async with join(first, "north") as agent:
        assert agent.status()["choices"] == 1
        async with mesh("second", seed=1) as second:
            await eventually(lambda: second.session.record.has_started)
            await eventually(lambda: agent.status()["choices"] == 0)
            choice = agent.choose("visitor")
    assert len(folders(state_home)) == 2
    async with join(second, "north") as agent:
        assert agent.choose("visitor") == choice


async def test_an_agent_at_work_does_not_move_to_a_run_that_lacks_its_site(mesh, caplog):
    async with AsyncExitStack() as stack:
        async with mesh() as first:
            agent = await stack.enter_async_context(placed(join(first, "north")))
            choice = agent.choose("visitor")
        async with mesh("mistyped", sites=["nroth"]):
            await eventually(lambda: "the coordinator refuses this agent" in caplog.text)
            assert agent.choose("visitor") == choice and agent.reward(choice.id, 1)


async def test_between_two_runs_nothing_is_acknowledged(mesh, monkeypatch):
    async def look_and_open(opened):
        with pytest.raises(RunError, match="left its run"):
            agent.reward(choice.id, 1)
        looked.set()
        return await enter(opened)

    looked, enter = asyncio.Event(), Agent.__aenter__
    async with AsyncExitStack() as stack:
        async with mesh() as first:
            agent = await stack.enter_async_context(placed(join(first, "north")))
            choice = agent.choose()
        monkeypatch.setattr(Agent, "__aenter__", look_and_open)
        async with mesh("second", seed=1):
            await eventually(looked.is_set)


@pytest.mark.parametrize("source", ["file", "environment"])
async def test_a_new_join_token_finds_the_same_state(mesh, tmp_path, monkeypatch, source):
    def joining(coordinator, token):
        monkeypatch.setenv("MESHBANDIT_TOKEN", token)
        (file := tmp_path / "token").write_text(token)
        options = {"token_file": file} if source == "file" else {}
        return meshbandit.join(coordinator.url, site="north", **options)

    async with mesh(token="old") as coordinator, placed(joining(coordinator, "old")) as agent:
        choice = agent.choose("visitor")
    if source == "environment":  # Only the coordinator can say that it is the same mesh.
        async with mesh(token="new"), joining(coordinator, "new") as agent:
            assert agent.choose("visitor") == choice
    async with joining(coordinator, "new") as agent:
        assert agent.choose("visitor") == choice


async def test_agents_that_name_no_site_each_take_a_free_folder(mesh):
    async def start_both(coordinator):
        async with join(coordinator, None) as one, placed(join(coordinator, None)) as two:
            await eventually(lambda: one.status()["site"])
            return {each.status()["site"]: each.choose("visitor") for each in (one, two)}

    async with mesh(sites=["north", "south"]) as coordinator:
        before = await start_both(coordinator)
        assert await start_both(coordinator) == before and len(before) == 2


async def test_no_folder_is_left_by_an_end_a_refusal_or_no_state(mesh, state_home):
    async with mesh(sites=["north", "south"]) as coordinator:
        with pytest.raises(InputError, match="no site 'nowhere'"):
            async with join(coordinator, "nowhere"):
                pass
        async with join(coordinator, "south", state=False), placed(join(coordinator, "north")):
            with pytest.raises(InputError, match="north already has an agent on this machine"):
                async with join(coordinator, "north"):
                    pass
            assert len(folders(state_home)) == 1
            await command(coordinator, stop=True)
            await eventually(lambda: not folders(state_home))


def measure(site, arm):
    return 0.5


@pytest.mark.parametrize("is_live", [True, False])
async def test_an_agent_that_measures_has_a_folder_only_when_live(tmp_path, state_home, is_live):
    settings = {"live": True, **LIVE} if is_live else {"horizon": 10**6}
    async with hub(tmp_path, sites=["north"], arm_names=ARMS, **settings) as coordinator:
        measurer = Measurer(f"{__file__}:measure", None, 60, 0)
        serving = asyncio.create_task(serve(options_for(coordinator, feed="measured"), [measurer]))
        await eventually(lambda: coordinator.session.record.has_started)
        assert len(folders(state_home)) == is_live
        serving.cancel()
        await asyncio.wait([serving])


@pytest.mark.parametrize("role", ["agent", "coordinator"])
def test_a_state_home_that_cannot_be_written_names_the_ways_out(tmp_path, role):
    (tmp_path / "file").touch()
    url = f"tcp://127.0.0.1:{free_port()}"
    flags = {
        "agent": ("--join", url, "--http", free_port()),
        "coordinator": ("--bind", url, "--live", "--sites", "north", "--arm-names", "a,b", *FLAGS),
    }
    done = cli(role, *flags[role], cwd=tmp_path, XDG_STATE_HOME=str(tmp_path / "file"))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert all(word in done.stderr for word in ("XDG_STATE_HOME", "--state DIR", "--no-state"))


def test_plain_commands_survive_kills_and_a_new_token_and_clean_up(start, tmp_path, state_home):
    url, port, token = f"tcp://127.0.0.1:{free_port()}", free_port(), tmp_path / "token"
    mesh = "--live", "--sites", "north", "--arm-names", "a,b", *FLAGS, "--no-report"

    def start_both(secret):
        token.write_text(secret)
        return (
            start("coordinator", "--bind", url, "--token-file", token, *mesh),
            start("agent", "--join", url, "--token-file", token, "--site", "north", "--http", port),
        )

    processes = start_both("the old token")
    until(lambda: (call(port, "GET", "/status") or {}).get("epoch") is not None)
    choice = call(port, "POST", "/choose", {"key": "visitor"})
    for process in processes:
        process.kill()
    coordinator, agent = start_both("the new token")
    assert until(lambda: call(port, "POST", "/choose", {"key": "visitor"}))["id"] == choice["id"]
    assert call(port, "POST", "/reward", {"id": choice["id"], "value": 1})["accepted"]
    until(lambda: "resuming run" in coordinator.stderr)
    assert all(str(each) in coordinator.stderr + agent.stderr for each in folders(state_home))
    until(lambda: '"rewarded": 1' in cli("collect", "--join", url, "--json").stdout)
    assert cli("stop", "--join", url).returncode == 0
    assert (coordinator.wait(), agent.wait(), folders(state_home)) == (0, 0, [])
