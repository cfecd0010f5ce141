"""An operator's token, the coordinator's pinned key, and a join token that changes."""

import asyncio
import secrets

import pytest
import zmq
from live_support import ARMS, SITES, is_linked, join, live_hub, live_mesh, send
from support import TOKEN, cli, eventually, free_port

import meshbandit
from meshbandit import InputError
from meshbandit._base.system import Throttle
from meshbandit._mesh.messages import AddSite, Collect, ListExperiments, RemoveSite, StartExperiment
from meshbandit._mesh.transport import (
    Credentials,
    Endpoint,
    KeyPair,
    Listener,
    new_context,
    operator_keys,
)

OPERATOR_TOKEN = "the operator's own token"
KEY = operator_keys(OPERATOR_TOKEN)[0].public.hex()
OPERATOR = Credentials.of_operator(OPERATOR_TOKEN)


async def test_only_the_operators_token_allows_commands(tmp_path):
    async with (
        live_hub(tmp_path, ["north"], operator_token=OPERATOR_TOKEN) as coordinator,
        join(coordinator, "north", coordinator_key=KEY),
    ):
        site = Credentials.of_site(TOKEN, KEY)
        for command in (Collect(), Collect(stop=True), AddSite("new"), StartExperiment("x", {})):
            with pytest.raises(InputError, match="--operator-token-file"):
                await send(coordinator, command, site)
        assert (await send(coordinator, Collect(), OPERATOR)).summary["status"] == "running"
        assert len((await send(coordinator, ListExperiments(), OPERATOR)).experiments) == 1
        summary = (await send(coordinator, Collect(stop=True), OPERATOR)).summary
        assert summary["status"] == "complete"


async def test_the_holder_of_the_join_token_cannot_pose_as_a_pinned_coordinator(tmp_path):
    async with live_hub(tmp_path) as impostor:  # Its key is the one that the join token gives.
        with pytest.raises(InputError, match="does not have the key in --coordinator-key"):
            async with join(impostor, "north", coordinator_key=KEY):
                pass
        with pytest.raises(InputError, match="refused the operator's token"):
            await send(impostor, Collect(stop=True), OPERATOR)
        assert not impostor.session.agents.admissions.agents and not impostor.session.is_ending


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"token": "a guess"}, "refused the join token"),
        ({"token": "a guess", "coordinator_key": KEY}, "refused the join token"),
        ({"token": TOKEN, "coordinator_key": "abc"}, "64 hexadecimal digits"),
    ],
)
async def test_an_agent_without_the_right_token_and_key_is_told_which(tmp_path, options, words):
    async with live_hub(tmp_path, operator_token=OPERATOR_TOKEN) as coordinator:
        with pytest.raises(InputError, match=words):
            async with meshbandit.join(coordinator.url, site="north", **options):
                pass


def test_the_key_command_prints_what_agents_pin():
    assert cli("key", MESHBANDIT_OPERATOR_TOKEN=OPERATOR_TOKEN).stdout == KEY + "\n"


@pytest.mark.parametrize("operator_token", [None, OPERATOR_TOKEN])
async def test_the_join_token_changes_under_a_running_experiment(tmp_path, operator_token):
    file, url = tmp_path / "token", f"tcp://127.0.0.1:{(port := free_port())}"
    file.write_text("the old token")
    hub = {"bind": ("127.0.0.1", port), "state": tmp_path / "hub", "operator_token": operator_token}
    key = KEY if operator_token else None
    joining = meshbandit.join(url, site="north", token_file=file, coordinator_key=key)
    async with live_hub(tmp_path, ["north"], token="the old token", **hub):
        agent = await joining.__aenter__()
        await eventually(lambda: agent.status()["epoch"] is not None)
        assert agent.reward(agent.choose().id, 1)
    try:
        file.write_text("the new token")
        async with live_hub(tmp_path, ["north"], token="the new token", **hub) as coordinator:
            with pytest.raises(InputError, match="refused the join token"):
                await send(coordinator, Collect(), Credentials.of_site("the old token", key))
            assert agent.reward(agent.choose().id, 1)
            await eventually(lambda: coordinator.session.agents.admissions.heard_at)
            new = OPERATOR if operator_token else Credentials.of_site("the new token")
            summary = (await send(coordinator, Collect(), new)).summary
    finally:
        await joining.__aexit__(None, None, None)
    assert sum(summary["rewards"][arm]["rewarded"] for arm in ARMS) == 2
    assert (len(summary["epochs"]), summary["incomplete_sites"]) == (1, {})


async def test_a_removed_site_is_shut_out_by_its_neighbours_and_goes_on_answering(tmp_path):
    async with live_mesh(tmp_path) as (coordinator, agents):
        await send(coordinator, RemoveSite("west"))
        await eventually(lambda: agents["west"].status()["status"] == "removed")
        assert agents["west"].choose().arm in ARMS
        for site in SITES[:2]:
            await eventually(lambda site=site: is_linked(agents[site]))
            assert len(agents[site]._run.agent._connections.peers.listener._holders) == 1


async def test_a_key_stops_working_on_a_connection_that_it_has_open():
    server, old, new = (KeyPair.of(secrets.token_bytes(32)) for _ in range(3))
    with new_context() as context, zmq.Context() as outside:
        listener = Listener(context, server, 1_000, lambda: None, Throttle())
        listener.allow({old.public: 7})
        address, dealer = await listener.bind(Endpoint("127.0.0.1", 0)), outside.socket(zmq.DEALER)
        try:
            dealer.curve_serverkey = server.public
            dealer.curve_publickey, dealer.curve_secretkey = old.public, old.secret
            dealer.connect(str(address))
            dealer.send(b"before")
            assert [(holder, data) for holder, _, data in await eventually(listener.receive)] == [
                (7, b"before")
            ]
            listener.allow({new.public: 7})  # The site has another agent now.
            dealer.send(b"after")
            await eventually(lambda: listener.socket.poll(0))
            assert listener.receive() == []
        finally:
            dealer.close(0)
            listener.close()
            await asyncio.sleep(0)
