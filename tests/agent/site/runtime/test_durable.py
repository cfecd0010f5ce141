"""Who syncs when, and what is left after a simulated power cut."""

import asyncio
import errno
import json
import threading
from collections import Counter

import pytest
from live_support import call, join, live_hub, send, sidecar
from power_cut import Disk
from support import eventually, run_mesh

from meshbandit import RunError
from meshbandit._mesh.messages import AddArm
from meshbandit._mesh.transport import PeerSockets, Uplink
from meshbandit._serving.choices import event_log
from meshbandit._storage.disk import Journal

LIVE = {"policy": ["split"], "reward_window": 3_600, "min_duration": "0", "on_loss": "wait"}


@pytest.fixture
def disk(monkeypatch):
    made = Disk(monkeypatch)
    yield made
    made.flowing.set()


def rewarded(agent):
    return sum(counts["rewarded"] for counts in agent.status()["rewards"].values())


async def post(served, path, body):
    return await asyncio.to_thread(call, int(served.url.rpartition(":")[2]), "POST", path, body)


async def visit(served, key):
    choice = await post(served, "/choose", {"key": key})
    assert (await post(served, "/reward", {"id": choice["id"], "value": 1}))["accepted"]
    return choice["id"]


async def test_a_cut_takes_nothing_that_a_sidecar_has_answered(disk, tmp_path):
    state = tmp_path / "north"
    async with (
        live_hub(tmp_path, ["north"], **LIVE) as hub,
        sidecar(hub, "north", state=state) as served,
    ):
        await eventually(lambda: served.agents[0].core.first_host)
        disk.syncs.clear()
        ids = await asyncio.gather(*(visit(served, f"key-{n}") for n in range(30)))
        disk.cut(state, tmp_path / "cut")
        assert threading.current_thread() not in [thread for _, thread in disk.of(state)]
    async with join(hub, "north", state=tmp_path / "cut") as agent:
        assert rewarded(agent) == 30
        assert [agent.choose(f"key-{n}").id for n in range(30)] == ids


async def test_a_sidecar_waits_for_the_disk_and_its_loop_does_not(disk, tmp_path):
    async with (
        live_hub(tmp_path, ["north"], **LIVE) as hub,
        sidecar(hub, "north", state=tmp_path / "north") as served,
    ):
        disk.flowing.clear()
        asking = [asyncio.create_task(post(served, "/choose", {"key": "same"})) for _ in range(2)]
        await eventually(lambda: served.routes.live.status()["choices"] == 1)
        port = int(served.url.rpartition(":")[2])
        assert await asyncio.to_thread(call, port, "GET", "/healthz")
        assert not any(each.done() for each in asking)
        disk.error = OSError(errno.EIO, "Input/output error")
        disk.flowing.set()
        assert await asyncio.gather(*asking) == [None, None]  # Both got 503.
        assert "Input/output error" in str(served.agents[0].failure)


async def test_an_application_is_synced_soon_without_waiting_for_it(disk, tmp_path):
    state = tmp_path / "north"
    async with live_hub(tmp_path, ["north"], **LIVE) as hub:
        async with join(hub, "north", state=state) as agent:
            await eventually(lambda: agent.status()["epoch"] is not None)
            disk.syncs.clear()
            assert agent.reward(agent.choose().id, 1)
            assert threading.current_thread() not in [thread for _, thread in disk.syncs]
            await eventually(lambda: not agent._run.agent._files.journal.needs_sync)
            disk.cut(state, tmp_path / "cut")
        async with join(hub, "north", state=tmp_path / "cut") as agent:
            assert rewarded(agent) == 1


async def test_with_durable_each_call_and_each_batch_is_synced_when_it_returns(disk, tmp_path):
    state = tmp_path / "north"
    async with live_hub(tmp_path, ["north"], **LIVE) as hub:
        async with join(hub, "north", state=state, durable=True) as agent:
            assert agent.reward(agent.choose().id, 1)
            disk.cut(state, tmp_path / "1")
            disk.syncs.clear()
            with agent.batch():
                assert all(agent.reward(agent.choose().id, 1) for _ in range(10))
                assert not any(thread is threading.current_thread() for _, thread in disk.syncs)
            disk.cut(state, tmp_path / "11")
            disk.error = OSError(errno.EIO, "Input/output error")
            with pytest.raises(RunError, match="Input/output error"):
                agent.choose()
        disk.error = None
    for count in 1, 11:
        async with join(hub, "north", state=tmp_path / str(count)) as agent:
            assert rewarded(agent) == count


async def test_no_durable_never_syncs_while_it_serves(disk, tmp_path):
    state, log = tmp_path / "north", tmp_path / "log"
    async with (
        live_hub(tmp_path, ["north"], state=tmp_path / "hub", durable=False, **LIVE) as hub,
        sidecar(hub, "north", state=state, durable=False, decision_log=log) as served,
    ):
        disk.syncs.clear()
        await visit(served, "key")
        await send(hub, AddArm("black"))
        await eventually(lambda: any(path.read_bytes() for path in log.glob("*.jsonl")))
        assert disk.syncs == []


async def test_an_agent_sends_nothing_before_it_is_synced(disk, tmp_path, monkeypatch):
    sent, state = Counter(), tmp_path / "north"
    async with (
        live_hub(tmp_path, ["north", "south"], **LIVE) as hub,
        join(hub, "north", state=state) as north,
        join(hub, "south", state=False),
    ):
        await eventually(lambda: north.status()["epoch"] is not None)
        agent = north._run.agent
        for sender in PeerSockets, Uplink:

            def send_and_note(self, *details, real=sender.send):
                sent[self] += 1
                real(self, *details)

            monkeypatch.setattr(sender, "send", send_and_note)
        await agent.synced()
        disk.flowing.clear(), sent.clear()
        north.choose()
        adding = asyncio.create_task(send(hub, AddArm("black")))
        await eventually(lambda: "black" in north.status()["rewards"])
        assert sent[agent._connections.peers] == sent[agent._connections.uplink] == 0
        disk.flowing.set()
        await adding
        await eventually(lambda: sent[agent._connections.uplink])


async def test_a_cut_takes_no_change_that_a_live_coordinator_has_confirmed(disk, tmp_path):
    async with (
        live_hub(tmp_path, ["north"], state=tmp_path / "hub", **LIVE) as hub,
        join(hub, "north", state=False),
    ):
        await send(hub, AddArm("black"))
        disk.cut(tmp_path / "hub", tmp_path / "cut")
    async with live_hub(tmp_path, ["north"], state=tmp_path / "cut", **LIVE) as hub:
        assert "black" in hub.session.mesh.experiments["default"].config.arms


def logged_ids(folder):
    lines = (line for path in folder.glob("*.jsonl") for line in path.read_bytes().splitlines())
    return sorted(json.loads(line)["id"] for line in lines)


async def test_after_any_cut_the_decision_log_has_each_kept_reward_once(
    disk, tmp_path, monkeypatch
):
    monkeypatch.setattr(event_log, "_EVENTS_BEFORE_SNAPSHOT", 20)  # So lines spill in mid-write.
    state, log, cuts = tmp_path / "north", tmp_path / "log", []
    async with (
        live_hub(tmp_path, ["north"], **LIVE) as hub,
        join(hub, "north", state=state, decision_log=log) as agent,
    ):
        await eventually(lambda: agent.status()["epoch"] is not None)
        await agent._run.agent.synced()
        disk.syncs.clear()
        ids = []
        for turn in range(8):
            hangs = disk.hangs
            disk.flowing.clear()
            while disk.hangs == hangs or len(ids) % 40:
                ids.append(agent.choose().id)
                assert agent.reward(ids[-1], 1)
                await asyncio.sleep(0.001)
            cuts.append((tmp_path / f"state-{turn}", tmp_path / f"log-{turn}", logged_ids(log)))
            disk.cut(log, cuts[-1][1]), disk.cut(state, cuts[-1][0])
            disk.flowing.set()
            await eventually(lambda: len(logged_ids(log)) > len(cuts[-1][2]))
        await eventually(lambda: len(logged_ids(log)) >= len(ids))
        assert logged_ids(log) == sorted(ids)
        assert threading.current_thread() not in [thread for _, thread in disk.of(log)]
    for state, log, visible in cuts:
        async with join(hub, "north", state=state, decision_log=log) as agent:
            kept = rewarded(agent)
        assert logged_ids(log) == sorted(ids[:kept]) and set(visible) <= set(ids[:kept])
    assert kept > 0


@pytest.mark.parametrize("durable", [True, None])
async def test_a_run_with_a_horizon_syncs_as_its_scenario_says(tmp_path, monkeypatch, durable):
    synced, sync = set(), Journal.sync

    def note_and_sync(journal):
        synced.update([journal.path] if journal.needs_sync else [])
        sync(journal)

    monkeypatch.setattr(Journal, "sync", note_and_sync)
    settings = {"agents": 2, "arms": 2, "horizon": 6, "state": tmp_path, "durable": durable}
    await run_mesh(tmp_path, lambda site: {"state": tmp_path / site}, **settings)
    assert len(synced) == (3 if durable else 0)


async def test_an_agent_without_a_journal_says_that_it_cannot_be_durable(tmp_path, caplog):
    await run_mesh(tmp_path, agents=2, arms=2, horizon=6, state=tmp_path, durable=True)
    assert caplog.text.count("the run is durable, but this agent has no --state") == 2
