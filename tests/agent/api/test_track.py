"""Events and contexts through Python, HTTP and OpenFeature, and in the decision log."""

import asyncio
import json
import random
import runpy
from contextlib import AsyncExitStack

import pytest
from http_support import alone, answer, refusal, start_experiment
from live_support import SITES, command, join, live_hub
from support import DEADLINE_SECONDS, ROOT, eventually

from meshbandit import InputError

USUAL = {"policy": ["split"], "default_reward": None, "clip": None}


async def test_one_event_feeds_every_experiment_that_holds_the_key(tmp_path):
    settings = USUAL | {"metric": "revenue[event=purchase,range=0:99]", "segment": "device=phone"}
    async with alone(tmp_path, settings=settings) as (served, client):
        live, order = served.routes.live, {"key": 7, "event": "purchase", "value": 59.9, "id": 1}
        for name in ("held", "unheld"):
            await start_experiment(
                served,
                name,
                arm_names=["x", "y"],
                policy=["split"],
                metric=["purchase[combine=any]"],
            )
        await start_experiment(served, "plain", arm_names=["x", "y"])
        await answer(client, "POST", "/choose", json={"key": "7", "context": {"device": "phone"}})
        context = {"targetingKey": "8", "device": ["a", "watch"]}
        await answer(client, "POST", "/ofrep/v1/evaluate/flags/default", json={"context": context})
        for name in ("held", "plain"):
            live.choose("7", experiment=name)

        tries = [await answer(client, "POST", "/track", json=order) for _ in range(2)]
        assert tries == [{"accepted": True}, {"accepted": False}]
        once = {
            "purchase": {
                "counted": 1,
                "late": 0,
                "repeated": 1,
                "total": 59.9,
                "sent": 0,
                "received": 0,
            }
        }
        assert [live.status(name)["events"] for name in ("default", "held", "unheld")] == [
            once,
            once,
            {},
        ]
        assert [live.track("7", "reward", id="click") for _ in range(2)] == [True, False]
        assert sum(each["rewarded"] for each in live.status("plain")["rewards"].values()) == 1
        assert not live.track("stranger", "purchase") and not live.track("7", "purchse")
        assert live.status()["unmatched_events"] == {"purchase": 1, "purchse": 1}
        assert live.status()["odd_contexts"] == {"device": 1}

        assert await refusal(client, "POST", "/track", json={"key": "7"}) == (400, "malformed")
        assert await refusal(client, "POST", "/choose") == (422, "invalid_field")
        for call, complaint in [
            (lambda: live.track("7", "purchase", float("nan")), "finite"),
            (lambda: live.track("7", "purchase", "59.90"), "must be a number"),
            (lambda: live.track("7", ""), "event's name"),
            (lambda: live.choose("9", context="phone"), "context"),
            (lambda: live.reward_key("7", 1), "call track with one of its events: purchase"),
        ]:
            with pytest.raises(InputError, match=complaint):
                call()


async def test_the_audit_example_gets_every_lift_from_the_files_alone(tmp_path):
    draw, log, visitors = random.Random(0), tmp_path / "log", 0
    sales, errors = {"red": 0.2, "green": 0.6, "blue": 0.7}, {"red": 0.1, "green": 0.1, "blue": 0.8}
    settings = USUAL | {
        "control": "red",
        "metric": ["revenue[event=order,range=0:100]", "large[event=order,threshold=50]"],
        "guardrail": "errors[minimize,margin=0.3,window=0.2]",
        "covariates": "spend",
        "segment": "device=phone",
        "reward_window": 0.5,
    }
    async with AsyncExitStack() as stack, asyncio.timeout(DEADLINE_SECONDS):
        coordinator = await stack.enter_async_context(live_hub(tmp_path, **settings))
        agents = [
            await stack.enter_async_context(join(coordinator, site, decision_log=log))
            for site in SITES
        ]
        while not (agents[0].status()["decided"] and agents[0].status()["harmful"]):
            for agent in agents * 5:
                key, spend = str(visitors := visitors + 1), draw.uniform(10, 70)
                arm = agent.choose(key, context={"spend": spend, "device": "phone"}).arm
                for _ in range(draw.choice((1, 2)) * (draw.random() < sales[arm])):
                    agent.track(key, "order", spend)
                agent.track(key, "errors", draw.random() < errors[arm])
            await asyncio.sleep(0.01)
        await eventually(lambda: not any(e.status()["requests_here"]["waiting"] for e in agents))
        summary = await command(coordinator, stop=True)
        await eventually(lambda: all(each.status()["status"] == "complete" for each in agents))
    found = runpy.run_path(str(ROOT / "examples/audit/recompute.py"))["recompute"]([log])
    assert (found["best_arm"], found["requests"]) == ("green", summary["requests"])
    assert found["gaps"] == pytest.approx({"red": summary["gaps"]["red"]["mean"]})
    assert found["metrics"].keys() == summary["metrics"].keys()
    for name, arms in found["metrics"].items():
        for arm in ("green", "blue"):
            told = summary["metrics"][name]["arms"][arm]
            assert arms[arm]["difference"] == pytest.approx(told["difference"]["mean"])
            assert told["lift"] is None or arms[arm]["lift"] == pytest.approx(told["lift"]["mean"])
    lines = [
        json.loads(line) for path in log.glob("*.jsonl") for line in path.read_text().splitlines()
    ]
    assert len(lines) == visitors and lines[-1]["segments"] == ["device=phone"]
    assert not any("spend" in json.dumps(line) for line in lines), "contexts stay in the journal"
