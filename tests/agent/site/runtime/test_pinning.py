"""The operator's token that a coordinator makes, and the key that agents pin with no flag."""

import asyncio
import shutil
import stat
from contextlib import asynccontextmanager

import pytest
from live_support import ARMS, join, send
from support import TOKEN, cli, eventually, free_port, hub, until

import meshbandit
from meshbandit import InputError
from meshbandit._mesh.messages import AddArm, Collect, ListExperiments, RemoveSite
from meshbandit._mesh.transport import Credentials, operator_keys, token_mark
from meshbandit_coordinator._client import kept_operator_token
from meshbandit_coordinator._server import Defaults

LIVE = {"policy": ["split"], "reward_window": 3_600, "min_duration": "0", "on_loss": "wait"}
NOT_PINNED = "does not have the key that this agent pinned"


@pytest.fixture
def coordinator(tmp_path):
    """Starts one as the command does, always on the same port."""
    usual = {"bind": ("127.0.0.1", free_port()), "live": True, "arm_names": ARMS, **LIVE}

    def start(token=TOKEN, sites=("north",), **more):
        more = {"defaults": Defaults(token_mark(token)), **usual, **more}
        return hub(tmp_path, token=token, sites=list(sites), **more)

    return start


def operator():
    return Credentials.of_operator(kept_operator_token())


@asynccontextmanager
async def placed(joining):
    async with joining as agent:
        await eventually(lambda: agent.status()["epoch"] is not None)
        yield agent


async def test_a_removed_sites_token_reads_nothing_and_stops_nothing(coordinator):
    async with (
        coordinator(sites=["north", "south"]) as real,
        join(real, "north"),
        placed(join(real, "south")),
    ):
        await send(real, RemoveSite("south"), operator())
        for command in Collect(), ListExperiments(), Collect(stop=True), AddArm("black"):
            with pytest.raises(InputError, match="only the operator"):
                await send(real, command, Credentials.of_site(TOKEN))
        assert (await send(real, Collect(), operator())).summary["status"] == "running"


@pytest.mark.parametrize("state", [None, False, "own"])
@pytest.mark.parametrize("own_key", [None, "the impostor's own operator's token"])
async def test_an_agent_tells_an_impostor_nothing_and_returns_to_its_coordinator(
    coordinator, tmp_path, caplog, state, own_key
):
    async with coordinator() as real:
        joining = placed(join(real, "north", state=state and tmp_path / state))
        agent = await joining.__aenter__()
    try:
        async with coordinator(defaults=None, operator_token=own_key) as impostor:
            await eventually(lambda: NOT_PINNED in caplog.text)
            assert not impostor.session.agents.admissions.heard_at
            assert agent.reward(agent.choose().id, 1)
        async with coordinator() as real:
            await eventually(lambda: real.session.agents.admissions.heard_at)
    finally:
        await joining.__aexit__(None, None, None)


@pytest.mark.parametrize("state", [None, "own"])
async def test_the_pin_outlives_a_restart_and_a_new_join_token(
    coordinator, tmp_path, caplog, state
):
    def joining(target, token):
        folder = state and tmp_path / state
        return meshbandit.join(target.url, site="north", token=token, state=folder)

    async with (
        coordinator("old", state=tmp_path / "hub") as real,
        placed(joining(real, "old")) as agent,
    ):
        choice = agent.choose("visitor")
    async with coordinator("new", defaults=None, operator_token="the impostor's") as impostor:
        try:
            async with joining(impostor, "new"):
                await eventually(lambda: NOT_PINNED in caplog.text)
        except InputError as error:  # Without --state, it cannot tell which folder to resume.
            assert state is None and NOT_PINNED in str(error)
        assert not impostor.session.agents.admissions.heard_at
    async with coordinator("new", state=tmp_path / "hub") as real, joining(real, "new") as agent:
        await eventually(lambda: real.session.agents.admissions.heard_at)
        assert agent.choose("visitor") == choice


async def test_a_lost_operators_token_is_made_anew_and_the_key_stays(coordinator, state_home):
    async with coordinator() as first, placed(join(first, "north")):
        lost = operator()
    (state_home / "operator-token").unlink()
    async with coordinator() as second, join(second, "north"):
        await eventually(lambda: second.session.agents.admissions.heard_at)
        assert await send(second, Collect(), operator())
        with pytest.raises(InputError, match="refused the operator's token"):
            await send(second, Collect(), lost)


async def test_coordinator_key_replaces_the_pin_for_good(coordinator):
    async with coordinator() as first, placed(join(first, "north")):
        pass
    for key in operator_keys("given").coordinator.public.hex(), None:
        async with (
            coordinator(operator_token="given") as second,
            join(second, "north", coordinator_key=key),
        ):
            await eventually(lambda: second.session.agents.admissions.heard_at)


async def test_a_mesh_that_had_only_a_join_token_is_pinned_later(coordinator, tmp_path, caplog):
    own, mesh = {"state": tmp_path / "north"}, {"state": tmp_path / "hub"}
    async with coordinator(defaults=None, **mesh) as old, placed(join(old, "north", **own)):
        pass
    async with coordinator(**mesh) as new, join(new, "north", **own):
        await eventually(lambda: new.session.agents.admissions.heard_at)
    async with coordinator(defaults=None) as impostor, join(impostor, "north", **own):
        await eventually(lambda: NOT_PINNED in caplog.text)


@pytest.mark.parametrize("data", [b"", b"GET / HTTP/1.1\r\n" * 10, b"meshbandit\n" + bytes(64)])
async def test_a_stranger_is_not_told_the_key_and_harms_nothing(coordinator, data):
    async with coordinator() as real:
        reader, writer = await asyncio.open_connection(*real.address)
        writer.write(data)
        writer.write_eof()
        assert real.key not in await reader.read()
        writer.close()
        assert await send(real, ListExperiments(), operator())


def test_commands_find_the_token_here_and_take_a_copy_elsewhere(start, tmp_path, state_home):
    url = f"tcp://127.0.0.1:{free_port()}"
    process = start("coordinator", "--bind", url, "--live", "--sites", "north", "--no-report")
    until(lambda: "listening" in process.stderr)
    file, listing = state_home / "operator-token", ("experiment", "list", "--join", url)
    assert str(file) in process.stderr and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert cli("key").stdout.strip() in process.stderr.split()
    assert cli(*listing, MESHBANDIT_TOKEN="").returncode == 0
    elsewhere = {"XDG_STATE_HOME": str(tmp_path / "elsewhere")}
    refused = cli(*listing, **elsewhere)
    assert refused.returncode == 2 and "--operator-token-file" in refused.stderr
    copy = shutil.copy(file, tmp_path / "copy")
    done = cli(*listing, "--operator-token-file", copy, MESHBANDIT_TOKEN="", **elsewhere)
    assert done.returncode == 0, done.stderr
