"""join and join_sync, against real coordinators and neighbours on loopback."""

import asyncio
import json
import os
import random
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack

import pytest
from live_support import (
    ARMS,
    MEANS,
    SITES,
    all_decided,
    command,
    drive,
    is_linked,
    join,
    live_hub,
    live_mesh,
)
from support import TOKEN, eventually, free_port, hub, until

import meshbandit
from meshbandit import InputError, RunError, UnknownChoiceError
from meshbandit._mesh.messages import Collect
from meshbandit._mesh.transport import Credentials, Endpoint
from meshbandit_coordinator._client import send_command

POLICIES = ["tally", "tally[tolerance=0.2]", "tally[goal=decide]", "drrb", "drrb[radius=tight]"]


def total(status, kind):
    return sum(counts[kind] for counts in status["rewards"].values())


@pytest.mark.parametrize("policy", POLICIES)
async def test_sites_of_hundredfold_traffic_certify_the_global_best_and_serve_it(tmp_path, policy):
    async with live_mesh(tmp_path, policy=[policy]) as (coordinator, agents):
        await drive(agents, all_decided(agents), {"north": 100, "south": 10, "west": 1})
        for agent in agents.values():
            await eventually(lambda agent=agent: agent.status()["waiting_for"] is None)
            status = json.loads(json.dumps(agent.status(), allow_nan=False))
            assert status["best_arm"] == "green"
            assert status["estimates"]["green"]["low"] < 0.8 < status["estimates"]["green"]["high"]
            assert {agent.choose().arm for _ in range(100)} == {"green"}
        assert (await command(coordinator, stop=False))["status"] == "running"
        summary = await command(coordinator, stop=True)
        assert (summary["status"], summary["best_arm"]) == ("complete", "green")
        assert summary["decided"] and summary["horizon"] is None and summary["regret"] is None
        served = {site: sum(pulls.values()) for site, pulls in summary["pulls"].items()}
        assert served == {site: agent.status()["choices"] for site, agent in agents.items()}
        assert summary["pulls"]["north"]["green"] > 0.9 * served["north"]


@pytest.mark.parametrize("policy", ["tally", "tally[goal=decide]", "drrb[radius=tight]"])
@pytest.mark.parametrize("default", [None, 0])
async def test_late_repeated_and_missing_rewards(tmp_path, policy, default):
    """With a default only successes are reported. Without one, a reward in twenty is lost."""
    settings = {} if default is None else {"default_reward": default}
    draw, late, dropped = random.Random(0), {site: [] for site in SITES}, Counter()
    async with live_mesh(tmp_path, policy=[policy], reward_window=0.1, **settings) as (_, agents):
        while not all_decided(agents)():
            for site, agent in agents.items():
                draw.shuffle(late[site])
                for id, value in late[site]:
                    agent.reward(id, value)
                    assert not agent.reward(id, value)
                late[site].clear()
                for choice in [agent.choose() for _ in range(20)]:
                    value = float(draw.random() < MEANS[site][choice.arm])
                    if value if default == 0 else draw.random() > 0.05:
                        late[site].append((choice.id, value))
                    else:
                        dropped[site] += 1
            await asyncio.sleep(0.005)
        for site, agent in agents.items():
            await eventually(lambda agent=agent: agent.status()["pending"] == 0)
            status = agent.status()
            assert status["best_arm"] == "green" and total(status, "missing") >= dropped[site] > 0
            assert total(status, "rewarded") + total(status, "missing") == status["choices"]
            assert default is None or status["warnings"] == []


@pytest.mark.parametrize("policy", ["tally", "drrb[radius=tight]"])
async def test_rewards_that_lag_by_thousands_of_choices_cost_few_lags(tmp_path, policy):
    lag, draw, late = 2_000, random.Random(0), {site: deque() for site in SITES}
    async with live_mesh(tmp_path, policy=[policy]) as (_, agents):
        while not all_decided(agents)():
            for site, agent in agents.items():
                for choice in [agent.choose() for _ in range(100)]:
                    late[site].append((choice.id, draw.random() < MEANS[site][choice.arm]))
                while len(late[site]) > lag:
                    assert agent.reward(*late[site].popleft())
            await eventually(lambda: is_settled(agents))
        status = agents["north"].status()
        assert status["best_arm"] == "green"
        assert status["choices"] < status["rounds"] * lag / 2  # Not one lag for each round.


def is_settled(agents):
    """The mesh has done all it can: it is finished, or some site needs more from its users."""
    statuses = [agent.status() for agent in agents.values()]
    needs = (each["site"] in each["waiting_for_sites"] for each in statuses)
    return any(needs) or all(each["decided"] for each in statuses)


async def test_choices_before_the_others_join_count_later(tmp_path):
    async with live_hub(tmp_path, SITES[:2]) as coordinator, join(coordinator, "north") as north:
        status = north.status()
        assert status["waiting_for"] == "the other sites to join (1 of 2 joined)"
        assert (status["site"], status["best_arm"], status["decided"]) == ("north", None, False)
        choices = [north.choose() for _ in range(150)]
        assert min(Counter(choice.arm for choice in choices)[arm] for arm in ARMS) > 15
        assert all(north.reward(choice.id, 1) for choice in choices)
        async with join(coordinator, "south") as south:
            await drive({"south": south}, lambda: north.status()["rounds"] >= 3)


@pytest.mark.parametrize("policy", ["tally[goal=decide]", "drrb"])
async def test_a_site_that_is_cut_off_serves_its_leader(tmp_path, policy):
    async with (
        live_hub(tmp_path, SITES[:2], policy=[policy], patience=0.5) as coordinator,
        join(coordinator, "north") as north,
    ):
        async with join(coordinator, "south") as south:
            await drive({"north": north, "south": south}, lambda: north.status()["rounds"] >= 2)
        coordinator.summary.cancel()
        await drive({"north": north}, lambda: north.status()["waiting_for"] == "contact with south")
        status = north.status()
        assert not status["neighbours"]["south"]["connected"] and not status["decided"]
        assert {north.choose().arm for _ in range(100)} == {status["best_arm"]}


@pytest.mark.parametrize("policy", ["tally", "drrb"])
async def test_status_names_the_site_that_holds_up_the_mesh_from_two_hops(tmp_path, policy):
    settings = {"policy": [policy], "topology": "path", "patience": 1.2}
    async with live_mesh(tmp_path, **settings) as (_, agents):
        west = agents.pop("west")
        north = agents["north"]
        assert list(north.status()["neighbours"]) == ["south"]
        await drive(agents, lambda: north.status()["waiting_for"] == "samples from west")
        assert north.status()["waiting_for_sites"] == ["west"]
        assert west.status()["waiting_for"] == "3 more choices here"
        first, second = west.choose(), west.choose()
        assert west.status()["waiting_for"] == "1 more choice here and 2 more rewards here"
        assert first.arm != second.arm


async def test_bad_rewards_are_clear_errors_that_change_nothing(tmp_path):
    async with live_mesh(tmp_path, SITES[:2], range="0:100") as (_, agents):
        north, south = agents.values()
        choice, elsewhere = north.choose(), south.choose()
        before = north.status()["rewards"]
        for id in ["", "0", None, 0, elsewhere.id, choice.id + "0", choice.id[:-1] + "1" * 5_000]:
            with pytest.raises(UnknownChoiceError, match="made no choice with the id"):
                north.reward(id, 1)
        for value in ["1", b"1", None, [1], 1j, 10**400]:
            with pytest.raises(InputError, match="must be a number"):
                north.reward(choice.id, value)
        assert north.status()["rewards"] == before
        with pytest.raises(InputError, match=r"101\.0 is outside the range 0:100"):
            north.reward(choice.id, 101)
        assert north.reward(choice.id, 100)
    with pytest.raises(RunError, match="has left the run"):
        north.choose()


async def test_status_and_results_count_losses_and_warn_of_flattery(tmp_path):
    settings = {"range": "0:100", "minimize": True, "clip": True, "reward_window": 0.1}
    settings["arms"] = ["red", "green", "blue", "white", "black"]  # So that the two stand out.
    async with live_mesh(tmp_path, ["north"], **settings) as (coordinator, agents):
        north, lost = agents["north"], 0
        choices = [north.choose() for _ in range(150)]
        for choice in choices:
            if choice.arm == "blue":
                lost += 1
            else:
                north.reward(choice.id, 500 if choice.arm == "red" else 20)
        await eventually(lambda: north.status()["pending"] == 0)
        for facts in north.status(), await command(coordinator, stop=False):
            assert facts["rewards"]["blue"]["missing"] == lost > 0
            assert facts["rewards"]["red"]["clipped"] == facts["rewards"]["red"]["served"] > 0
            assert facts["alarms"] == {"flattered": ["red", "blue"], "missing_differs": ["blue"]}
            assert [warning.split()[0] for warning in facts["warnings"][:2]] == ["red", "blue"]


@pytest.mark.parametrize("policy", ["tally", "drrb[radius=tight]"])
async def test_a_restart_with_state_keeps_choices_and_rewards(tmp_path, policy):
    async with live_hub(tmp_path, policy=[policy]) as coordinator, AsyncExitStack() as stack:
        state = tmp_path / "north"
        async with join(coordinator, "north", state=state) as north:
            early = north.choose()  # Before the others have joined.
        agents = {
            site: await stack.enter_async_context(join(coordinator, site)) for site in SITES[1:]
        }
        async with join(coordinator, "north", state=state) as north:
            assert north.reward(early.id, 1)
            await drive({**agents, "north": north}, lambda: north.status()["rounds"] >= 3)
            rewarded, pending = north.choose(), north.choose()
            north.reward(rewarded.id, 1)
            before = north.status()
        async with join(coordinator, "north", state=state) as north:
            assert north.status()["rewards"] == before["rewards"]
            assert north.choose().id not in (early.id, rewarded.id, pending.id)
            assert north.reward(pending.id, 1) and not north.reward(rewarded.id, 1)


async def test_state_lets_a_site_start_without_the_coordinator(tmp_path):
    async with (
        live_hub(tmp_path) as coordinator,
        join(coordinator, "north", state=tmp_path / "state") as north,
    ):
        choice = north.choose()
    async with join(coordinator, "north", state=tmp_path / "state") as north:
        assert north.reward(choice.id, 1)


async def test_a_site_whose_run_ended_meanwhile_moves_on_to_the_new_one(tmp_path, monkeypatch):
    monkeypatch.setattr("meshbandit_coordinator._server.server._RELEASE_SECONDS", 0)
    settings = {"state": str(tmp_path / "hub"), "bind": ("127.0.0.1", free_port())}
    async with live_hub(tmp_path, ["north"], **settings) as coordinator:
        async with join(coordinator, "north", state=tmp_path / "north") as north:
            old = north.choose()
        await command(coordinator, stop=True)
        await coordinator.summary
    async with (
        live_hub(tmp_path, ["north"], ["x", "y"], **settings) as coordinator,
        join(coordinator, "north", state=tmp_path / "north") as north,
    ):
        await eventually(lambda: north.choose().arm in "xy")
        with pytest.raises(UnknownChoiceError):
            north.reward(old.id, 1)


async def test_after_an_eviction_the_status_and_the_summary_add_up_both_epochs(tmp_path):
    async with live_hub(tmp_path, on_loss="evict") as coordinator, AsyncExitStack() as stack:
        agents = {
            site: await stack.enter_async_context(join(coordinator, site)) for site in SITES[1:]
        }
        async with join(coordinator, SITES[0], state=False) as leaving:
            await eventually(lambda: all(map(is_linked, [leaving, *agents.values()])))
        await eventually(lambda: all(agent.status()["epoch"] == 1 for agent in agents.values()))
        await drive(agents, all_decided(agents))
        summary = await command(coordinator, stop=True)
        assert [epoch["error_bound"] for epoch in summary["epochs"]] == [0.05, 0.025]
        for facts in (summary, *(agent.status() for agent in agents.values())):
            assert facts["error_bound"] == pytest.approx(0.075)


async def test_collect_and_stop_before_all_have_joined(tmp_path):
    async with live_hub(tmp_path) as coordinator:
        assert (await command(coordinator, stop=False))["status"] == "running"
        async with join(coordinator, "north") as north:
            summary = await command(coordinator, stop=True)
            assert (summary["status"], summary["best_arm"]) == ("complete", None)
            assert json.loads((coordinator.folder / "summary.json").read_text()) == summary
            await eventually(lambda: north.status()["status"] == "complete")
            assert north.choose().arm in ARMS


@pytest.mark.parametrize("policy", ["tally[goal=decide]", "drrb"])
async def test_after_stop_an_undecided_site_serves_the_first_arm_that_is_not_ruled_out(
    tmp_path, policy
):
    async with live_mesh(tmp_path, policy=[policy]) as (coordinator, agents):
        north = agents["north"]
        await drive(agents, lambda: north.status()["rounds"] >= 2, dict.fromkeys(SITES, 1))
        summary = await command(coordinator, stop=True)
        assert (summary["status"], summary["decided"]) == ("complete", False)
        await coordinator.summary
        assert (
            not coordinator.session.unreleased()
        )  # Each has said goodbye, though its block goes on.
        for agent in agents.values():
            assert {agent.choose().arm for _ in range(50)} == {agent.status()["candidates"][0]}


async def test_a_command_gives_up_when_nobody_answers():
    nobody = Endpoint("127.0.0.1", free_port())
    with pytest.raises(RunError, match="no answer from a coordinator"):
        await send_command(
            nobody, Credentials.of_site(TOKEN), Collect(stop=True), timeout_seconds=0.1
        )
    with pytest.raises(InputError, match="--timeout"):
        await send_command(
            nobody, Credentials.of_site(TOKEN), Collect(stop=True), timeout_seconds=float("nan")
        )


def enter_sync(url, **options):
    with meshbandit.join_sync(url, **{"token": TOKEN, **options}):
        pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"site": "nort"}, "did you mean 'north'"),
        ({"site": "south"}, "already has an agent"),
        ({"token": "another"}, "refused the join token"),
        ({"token": " "}, "no join token"),
        ({"stat": "folder"}, "did you mean 'state'"),
        ({"range": 1}, "option range cannot be 1: expected text"),
        ({"state": 7}, "option state"),
        ({"range": "0:2"}, "All sites share one"),
        ({"default_reward": 2}, "outside the range"),
        ({"reward_window": 0}, "expected a number > 0"),
    ],
)
async def test_errors_at_joining_reach_the_caller_and_leave_no_thread(tmp_path, options, message):
    async with live_hub(tmp_path) as coordinator, join(coordinator, "south"):
        with pytest.raises(InputError, match=message):
            await asyncio.to_thread(enter_sync, coordinator.url, **options)
    assert "meshbandit" not in [thread.name for thread in threading.enumerate()]


async def test_joining_fails_without_a_live_run(tmp_path):
    async with hub(tmp_path, agents=2) as coordinator:
        with pytest.raises(InputError, match="not live"):
            await join(coordinator, None).__aenter__()
    with pytest.raises(RunError, match="no answer from a coordinator"):
        await join(coordinator, None, join_timeout=0.2).__aenter__()


async def test_join_sync_serves_many_threads(tmp_path):
    def work(site, agent, seed):
        draw, ids = random.Random(seed), []
        while not agent.status()["decided"] or len(ids) < 100:
            choice = agent.choose()
            assert agent.reward(choice.id, draw.random() < MEANS[site][choice.arm])
            ids.append(choice.id)
        return ids

    def application(url):
        with ExitStack() as stack, ThreadPoolExecutor(12) as pool:
            agents = {
                site: stack.enter_context(
                    meshbandit.join_sync(url, site=site, token=TOKEN, state=tmp_path / site)
                )
                for site in SITES
            }
            until(lambda: all(map(is_linked, agents.values())))
            jobs = [pool.submit(work, *each, seed) for each in agents.items() for seed in range(4)]
            ids = [id for job in jobs for id in job.result()]
            return ids, [agent.status() for agent in agents.values()]

    async with live_hub(tmp_path, policy=["tally[goal=decide]"]) as coordinator:
        ids, statuses = await asyncio.to_thread(application, coordinator.url)
    assert len(ids) == len(set(ids)) == sum(total(status, "rewarded") for status in statuses)
    assert {status["best_arm"] for status in statuses} == {"green"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
async def test_a_forked_copy_refuses_to_choose(tmp_path):
    async with live_hub(tmp_path) as coordinator, join(coordinator, "north") as north:
        if (child := os.fork()) == 0:
            try:
                north.choose()
            except RunError as error:
                os._exit(7 if "forked" in str(error) else 1)
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert north.choose().arm in ARMS
