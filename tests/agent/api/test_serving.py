"""Keys, ``among``, several experiments and the counts, through a live agent in a real mesh."""

import asyncio
import dataclasses
import random
import shutil

import pytest
from live_support import command, join, live_hub, live_mesh, send
from support import DEADLINE_SECONDS, eventually

from meshbandit import (
    Choice,
    InputError,
    OutOfRangeError,
    UnknownChoiceError,
    UnknownExperimentError,
)
from meshbandit._base import limits
from meshbandit._mesh.messages import EndExperiment, StartExperiment
from meshbandit._mesh.transport import PeerSockets, Uplink
from meshbandit_deploy._terminal import finish


async def test_a_key_keeps_its_choice_across_a_restart_and_takes_its_reward(tmp_path):
    keys, state = ["7", "'; DROP TABLE rows; --", "é\n\0" * 85], tmp_path / "state"
    async with live_hub(tmp_path) as coordinator:
        async with join(coordinator, "north", state=state) as agent:
            first = [agent.choose(key) for key in keys]
        async with join(coordinator, "north", state=state) as agent:
            again = [agent.choose(key=key) for key in keys]
            assert again == first and all(each.is_repeat for each in again)
            assert not first[0].is_repeat and first[0].probability is None
            assert agent.reward_key(keys[2], 1) and not agent.reward(first[2].id, 0)
            status = agent.status()
    assert (status["choices"], status["keys"], status["ignored_rewards"]["repeated"]) == (3, 3, 1)


async def test_bad_requests_get_clear_errors_and_change_nothing(tmp_path):
    async with live_hub(tmp_path) as coordinator, join(coordinator, "north") as agent:
        for request, message in [
            ({"key": ""}, "1 to 256 characters"),
            ({"key": "k" * 257}, "1 to 256 characters"),
            ({"key": 7}, "must be text"),
            ({"key": "\ud800"}, "valid Unicode"),
            ({"among": "red"}, "list of arms"),
            ({"among": []}, "at least one arm"),
            ({"among": ["red", "gren"]}, "did you mean 'green'"),
        ]:
            with pytest.raises(InputError, match=message):
                agent.choose(**request)
        for name in ("defualt", ["default"]):
            with pytest.raises(UnknownExperimentError, match="did you mean 'default'"):
                agent.choose(experiment=name)
        with pytest.raises(UnknownChoiceError, match="nobody"):
            agent.reward_key("nobody", 1)
        assert agent.status()["choices"] == 0
        choice = agent.choose(among=["blue"])
        assert (choice.arm, choice.counted) == ("blue", False)
        with pytest.raises(OutOfRangeError):
            agent.reward(choice.id, 2)


async def test_each_experiment_has_its_own_ids_keys_and_end(tmp_path):
    async with live_mesh(tmp_path) as (coordinator, agents):
        agent, settings = agents["north"], {"arm_names": ["x", "y"], "sticky_for": "1h"}
        await send(coordinator, StartExperiment(name="checkout", settings=settings))
        assert agent.experiments() == ["default", "checkout"]
        first, second = agent.choose("key"), agent.choose("key", experiment="checkout")
        assert second.arm in "xy" and first.id != second.id and agent.reward(second.id, 1)
        assert (agent.status()["pending"], agent.status("checkout")["pending"]) == (1, 0)
        assert agent.status("checkout")["sticky_for"] == 3_600
        waiting = agent.choose(experiment="checkout")
        await send(coordinator, EndExperiment(name="checkout", serve=["y"]))
        await eventually(lambda: agent.status("checkout")["serving"])
        after = agent.choose("key", experiment="checkout")
        assert (after.arm, after.counted) == ("y", False)
        assert not agent.reward(waiting.id, 1) and not agent.reward(after.id, 1)
        assert agent.reward_key("key", 1)


async def test_no_key_leaves_its_site(tmp_path, monkeypatch):
    sent = []
    for sender in (PeerSockets, Uplink):

        def send_and_note(self, *details, real=sender.send):
            sent.extend(each for each in details if isinstance(each, bytes))
            real(self, *details)

        monkeypatch.setattr(sender, "send", send_and_note)
    async with live_mesh(tmp_path) as (coordinator, agents):
        for number in range(50):
            for agent in agents.values():
                agent.reward(agent.choose(f"secret-{number}").id, 1)
            await asyncio.sleep(0.001)
        await command(coordinator, stop=True)
    assert len(sent) > 10 and not any(b"secret" in data for data in sent)


async def test_a_batch_is_one_transaction(tmp_path):
    state = tmp_path / "state"

    def writes():
        return int.from_bytes((state / "agent.writes").read_bytes()[:8], "little")

    async with live_hub(tmp_path) as coordinator:
        async with join(coordinator, "north", state=state) as agent:
            before = writes()
            with agent.batch():
                choices = [agent.choose() for _ in range(20)]
                assert agent.reward(choices[0].id, 1) and writes() == before
            assert writes() == before + 1
        async with join(coordinator, "north", state=state) as agent:
            assert (agent.status()["choices"], agent.status()["pending"]) == (20, 19)


async def test_a_restored_backup_gives_no_id_twice(tmp_path):
    async with live_hub(tmp_path) as coordinator:
        async with join(coordinator, "north", state=tmp_path / "state") as agent:
            kept = agent.choose().id
        shutil.copytree(tmp_path / "state", tmp_path / "backup")
        async with join(coordinator, "north", state=tmp_path / "state") as agent:
            lost = agent.choose().id
        async with join(coordinator, "north", state=tmp_path / "backup") as agent:
            assert agent.choose().id != lost and agent.reward(kept, 1)
            with pytest.raises(UnknownChoiceError):
                agent.reward(lost, 1)


async def test_the_result_counts_conversions_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PENDING_CHOICES", 20)
    async with (
        live_hub(tmp_path, ["north"]) as coordinator,
        join(coordinator, "north", state=False) as north,
    ):
        await eventually(lambda: north.status()["epoch"] is not None)
        choices = [north.choose() for _ in range(100)]
        accepted = sum(north.reward(choice.id, 1) for choice in choices)
        assert "over_limit" in north.status()["alarms"]
        summary = await command(coordinator, stop=True)
    assert sum(each["untracked"] for each in summary["rewards"].values()) == 100 - accepted > 0
    assert summary["ignored_rewards"]["untracked"] == 100 - accepted
    assert any("north was past its limit" in text for text in summary["warnings"])


async def serve_a_dying_arm(agents, early_rate, total):
    """Traffic of 60:30:1. Arm a converts 2%. Arm b does for 20,000 requests, and then never."""
    traffic, draw, requests = {"north": 60, "south": 30, "west": 1}, random.Random(0), 0
    async with asyncio.timeout(DEADLINE_SECONDS):
        while requests < total:
            for site, agent in [*agents.items()] * 3:
                for _ in range(traffic[site]):
                    choice, requests = agent.choose(), requests + 1
                    rate = 0.02 if choice.arm == "a" else early_rate * (requests < 20_000)
                    agent.reward(choice.id, draw.random() < rate)
            await asyncio.sleep(0.001)


@pytest.mark.parametrize(
    ("settings", "early_rate", "requests"),
    # Split allows for drift, so it must also show that a has passed b. That takes more requests.
    [
        ({"goal": "decide"}, 0.06, 35_000),
        ({"policy": ["split"], "min_duration": "1h"}, 0.15, 80_000),
    ],
    ids=["tally", "split"],
)
async def test_a_dead_leader_is_named_in_the_status_the_result_and_the_log(
    tmp_path, caplog, settings, early_rate, requests
):
    """Before any certificate, b leads on the rewards that it earned while it converted."""
    text = "the rewards of b have changed at north"
    async with live_mesh(tmp_path, arms=["a", "b"], **settings) as (coordinator, agents):
        await serve_a_dying_arm(agents, early_rate, requests)
        await eventually(lambda: text in caplog.text)
        status, summary = agents["north"].status(), await command(coordinator, stop=True)
    for facts in status, summary:
        assert facts["alarms"]["contradicted"] == ["b"]
        assert any(text in warning for warning in facts["warnings"])


@pytest.mark.parametrize(
    ("settings", "kind"),
    [({"goal": "decide"}, "contradicted"), ({"policy": ["split"]}, "fallen")],
    ids=["tally", "split"],
)
async def test_a_winner_that_dies_after_its_certificate_is_named(tmp_path, settings, kind):
    means = {"a": 0.4, "b": 0.9}

    async def serve_until(is_done):
        while not is_done():
            for agent in [*agents.values()] * 20:
                choice = agent.choose()
                agent.reward(choice.id, means[choice.arm])
            await asyncio.sleep(0.001)

    async with (
        live_mesh(tmp_path, arms=["a", "b"], **settings) as (coordinator, agents),
        asyncio.timeout(DEADLINE_SECONDS),
    ):
        north = agents["north"]
        await serve_until(lambda: north.status()["decided"] and north.status()["choices"] > 1_000)
        assert north.status()["alarms"] == {}
        means["b"] = 0
        await serve_until(lambda: kind in north.status()["alarms"])
        summary = await command(coordinator, stop=True)
    assert (summary["best_arm"], summary["alarms"][kind]) == ("b", ["b"])
    # The certificate of split is about the requests until then. That of tally assumed no change.
    assert summary["decided"] == (summary["policy"] == "split") == (not summary["held"])


def test_a_choice_is_a_frozen_dataclass_that_equals_its_repeat():
    choice = Choice("id", "arm", 0.5, True)
    assert dataclasses.asdict(choice)["arm"] == "arm"
    assert {choice} == {dataclasses.replace(choice, is_repeat=True)} != {Choice("other", "arm")}
    with pytest.raises(AttributeError):
        choice.arm = "other"


async def test_an_agents_own_flags_about_rewards_are_for_the_default_experiment(tmp_path):
    own = {"range": "0:1", "reward_window": 7, "default_reward": 1, "sticky_for": 9}
    settings = {"arm_names": ["x", "y"], "range": "10:20", "reward_window": 60}
    async with live_hub(tmp_path, ["north"]) as hub, join(hub, "north", **own) as agent:
        await eventually(lambda: agent.status()["epoch"] is not None)
        await send(hub, StartExperiment(name="later", settings=settings))
        times = [
            (each["reward_window"], each["sticky_for"])
            for each in map(agent.status, [None, "later"])
        ]
    assert times == [(7, 9), (60, 9)]


async def test_the_terminal_counts_the_visitors_who_bought_nothing_too(tmp_path, capsys):
    settings = {"reward_window": 0.05, "default_reward": 0, "arms": ["a", "b"]}
    async with live_mesh(tmp_path, ["north"], **settings) as (coordinator, agents):
        while not agents["north"].status()["best_arm"]:
            agents["north"].choose()  # Nobody ever buys.
            await asyncio.sleep(0.001)
        summary = await command(coordinator, stop=True)
    finish(summary, tmp_path, as_json=False)
    counts = summary["rewards"]["a"]
    line = next(line for line in capsys.readouterr().out.splitlines() if "by arm:" in line)
    assert counts["rewarded"] == 0 < counts["defaulted"] and f" a {counts['served']:,}" in line
