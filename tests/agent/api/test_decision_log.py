"""The decision log: every settled choice once, whenever the agent is killed."""

import asyncio
import json
import random
import re
import runpy
from collections import Counter
from contextlib import AsyncExitStack

import duckdb
import pandas as pd
import pytest
from choice_support import Site
from live_support import SITES, command, join, live_hub
from support import DEADLINE_SECONDS, ROOT, eventually

from meshbandit import InputError
from meshbandit._base import limits
from meshbandit._config import ExperimentConfig
from meshbandit._config.policy import PolicySettings
from meshbandit._config.scale import Scale
from meshbandit._serving.choices import event_log
from meshbandit._site.runtime.decision_log import Author, DecisionLog

CONFIG = ExperimentConfig(["a", "b"], PolicySettings("split"), None, 0, Scale(), "sample")


def lines_in(folder):
    paths = sorted(folder.glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


class KilledError(Exception):
    pass


@pytest.mark.parametrize("seed", range(5))
def test_no_line_is_lost_or_repeated_wherever_a_kill_falls(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(event_log, "_EVENTS_BEFORE_SNAPSHOT", 30)
    monkeypatch.setattr(limits, "LOG_FILE_BYTES", 5_000)
    site = Site(window_seconds=20, default_reward=0, keeps_log=True)
    log, draw, expected, kills = DecisionLog(tmp_path), random.Random(seed), {}, Counter()

    def store_or_die():
        if draw.random() < 0.15:
            raise KilledError
        site.store()
        if draw.random() < 0.1:
            raise KilledError

    def write(now):
        try:
            while site.tracker.outbox:
                log.write(site.tracker, Author("north", "tag", CONFIG), store_or_die)
        except KilledError:
            position = site.restart(now).outbox.state
            path = tmp_path / (position.file or "none")
            if path.exists() and (size := path.stat().st_size) > position.size:
                kills["after a write"] += 1
                with path.open("r+b") as file:  # It may have been cut short anywhere.
                    file.truncate(draw.choice([size, draw.randint(position.size, size)]))

    for now in range(600):
        chosen = site.choose(now, f"key-{now}")
        converts = draw.random() < 0.5 and site.tracker.reward(chosen.serial, 1)
        expected[site.tracker.id_of(chosen)] = float(converts)
        site.tick(now)
        if draw.random() < 0.15:
            write(now)
    site.tick(1e6)
    while site.tracker.outbox:
        write(1e6)
    lines = lines_in(tmp_path)
    assert len(lines) == 600 and {each["id"]: each["reward"] for each in lines} == expected
    assert kills["after a write"] > 2 and len(list(tmp_path.glob("*.jsonl"))) > 10


async def test_pandas_and_duckdb_read_the_files_and_they_add_up_to_the_result(tmp_path):
    log, keys = tmp_path / "log", ["007", 'a "b",\nc', None, None]
    options = {"decision_log": log, "reward_window": 0.2, "default_reward": 5}
    async with (
        live_hub(tmp_path, ["north"], range="0:10") as coordinator,
        join(coordinator, "north", **options) as agent,
    ):
        await eventually(lambda: agent.status()["epoch"] is not None)
        choices = [agent.choose(key) for key in keys[:3]]
        agent.reward_key("007", 0.3)
        await eventually(lambda: len(lines_in(log)) == 3)
        choices.append(agent.choose())
        summary = await command(coordinator, stop=True)
        await eventually(lambda: len(lines_in(log)) == 4)
    (path,) = log.glob("*.jsonl")
    table = pd.read_json(path, lines=True, dtype=False, precise_float=True)
    assert list(table.id) == [choice.id for choice in choices] and list(table.key[:2]) == keys[:2]
    assert list(table.reward[:3]) == [0.3, 5, 5] and set(table.site) == {"north"}
    assert list(table.outcome[:3]) == ["rewarded", "defaulted", "defaulted"]
    query = f"SELECT arm, count(*) FROM read_json('{log}/*.jsonl') GROUP BY arm"
    served = {arm: each["served"] for arm, each in summary["rewards"].items() if each["served"]}
    assert dict(duckdb.sql(query).fetchall()) == served


def test_the_manuals_query_is_not_misled_by_changing_shares_or_a_dropped_arm(tmp_path):
    site = Site(window_seconds=20, default_reward=0, keeps_log=True)
    site.tracker.reward(site.choose(0, "key").serial, 1)
    site.tick(1e6)
    DecisionLog(tmp_path).write(site.tracker, Author("north", "tag", CONFIG), site.store)
    (written,), (path,) = lines_in(tmp_path), tmp_path.glob("*.jsonl")
    # The arm b is always 0.1 ahead, but gets few requests while rewards are high, and none at last.
    stretches = [(0.2, "abbbbbbbbb"), (0.8, "aaaaaaaaab"), (0.9, "aaaaaaaaaa")]
    lines = [
        {"time": time, "arm": arm, "probability": arms.count(arm) / len(arms), "counted": True}
        | {"reward": level + 0.1 * (arm == "b")}
        for time, (level, arms) in enumerate(stretches)
        for arm in arms
    ]
    lines.append(lines[0] | {"reward": 1.0, "counted": False})
    assert lines[0].keys() <= written.keys()
    path.write_text("".join(json.dumps(written | line) + "\n" for line in lines))
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    means = dict(duckdb.sql(query.replace("DIR", str(tmp_path))).fetchall())
    assert means == pytest.approx({"a": 0.5, "b": 0.6})


async def test_a_log_that_cannot_be_written_stops_no_choice_and_catches_up(tmp_path):
    log = tmp_path / "log"
    async with live_hub(tmp_path) as coordinator:
        log.touch()
        with pytest.raises(InputError, match="--decision-log"):
            async with join(coordinator, "north", decision_log=log):
                pass
        log.unlink()
        async with join(coordinator, "north", decision_log=log, state=tmp_path / "s") as agent:
            log.rename(tmp_path / "away")
            agent.reward(agent.choose().id, 1)
            await eventually(lambda: "decision_log" in agent.status()["alarms"])
            agent.reward(agent.choose().id, 0)
            (tmp_path / "away").rename(log)
            await eventually(lambda: not agent.status()["alarms"])
    assert [each["reward"] for each in lines_in(log)] == [1, 0]


@pytest.mark.parametrize("settings", [{}, {"range": "0:50", "minimize": True}], ids=["max", "min"])
async def test_the_example_gets_the_meshs_figures_from_the_files_alone(tmp_path, settings):
    rates, draw, log = {"red": 0.1, "green": 0.5, "blue": 0.42}, random.Random(0), tmp_path / "log"
    async with AsyncExitStack() as stack, asyncio.timeout(DEADLINE_SECONDS):
        live = live_hub(tmp_path, policy=["split"], reward_window=0.3, **settings)
        coordinator = await stack.enter_async_context(live)
        agents = [
            await stack.enter_async_context(join(coordinator, site, decision_log=log))
            for site in SITES
        ]
        while not agents[0].status()["eliminated"]:
            for agent, traffic in zip(agents, (12, 4, 1), strict=True):
                for _ in range(traffic):
                    choice = agent.choose(among=None if draw.random() < 0.95 else ["blue"])
                    is_good = draw.random() < rates[choice.arm]
                    if draw.random() < 0.97:
                        agent.reward(choice.id, 50 - 45 * is_good if settings else is_good)
            await asyncio.sleep(0.01)
        await eventually(
            lambda: not any(each.status()["requests_here"]["waiting"] for each in agents)
        )
        summary = await command(coordinator, stop=True)
        await eventually(lambda: all(each.status()["status"] == "complete" for each in agents))
    found = runpy.run_path(str(ROOT / "examples/audit/recompute.py"))["recompute"]([log])
    assert (found["best_arm"], found["requests"]) == (summary["best_arm"], summary["requests"])
    assert found["gaps"] == pytest.approx(
        {arm: gap["mean"] for arm, gap in summary["gaps"].items()}
    )
    for arm, counts in summary["rewards"].items():
        outcomes = found["outcomes"][arm]
        assert sum(outcomes.values()) == counts["served"]
        assert (outcomes["rewarded"], outcomes["missing"]) == (
            counts["rewarded"],
            counts["missing"],
        )


async def test_a_line_has_the_time_of_day_though_the_clock_is_stepped(tmp_path, monkeypatch):
    log, times = tmp_path / "log", [4e9, 1e6, 2e9]
    async with (
        live_hub(tmp_path, ["north"]) as coordinator,
        join(coordinator, "north", decision_log=log) as agent,
    ):
        choices = []
        for time in times:
            monkeypatch.setattr("meshbandit._site.runtime.agent.time_of_day", lambda t=time: t)
            choices.append(agent.choose())
        assert all(agent.reward(choice.id, 1) for choice in choices)
        await eventually(lambda: len(lines_in(log)) == len(times))
    assert [line["time"] for line in lines_in(log)] == pytest.approx(times, abs=1e-3, rel=0)
