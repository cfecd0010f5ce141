"""Split between real agents on loopback: with a table, with measurements, and live."""

import asyncio
import json
from itertools import pairwise

import pytest
from live_support import ARMS, SITES, all_decided, command, drive, live_hub, live_mesh
from support import DATA, DEADLINE_SECONDS, eventually, options_for, run_mesh, summary_of

from meshbandit._api.process import Measurer
from meshbandit._site.runtime import serve

UNEVEN = {"north": 200, "south": 10, "west": 0}  # Only north's favourite, red, is best by traffic.


@pytest.mark.parametrize("topology", ["path", "directed-ring"])
async def test_a_weighted_table_gives_the_arm_that_is_best_by_weight(tmp_path, topology):
    (tmp_path / "means.csv").write_text("site,x,y,z\na,.9,.5,.1\nb,.1,.9,.1\nc,.1,.9,.1\nd,0,1,0\n")
    (tmp_path / "weights.csv").write_text("site,weight\na,30\nb,2\nc,1\nd,1e-9\n")
    tables = {name: tmp_path / f"{name}.csv" for name in ("means", "weights")}
    summary = await run_mesh(tmp_path / "out", **tables, horizon=30_000, topology=topology)

    assert (summary["policy"], summary["decided"], summary["best_arm"]) == ("split", True, "x")
    pulls = {site: sum(own.values()) for site, own in summary["pulls"].items()}
    assert pulls == pytest.approx({"a": 30_000, "b": 2_000, "c": 1_000, "d": 0}, abs=10)
    counted = sum(each["counted"] for each in summary["site_requests"].values())
    assert summary["requests"] == summary["requests_to_decision"] == counted
    assert counted == pytest.approx(summary["decided_at"] * 33 / 30, abs=10)
    assert summary["test"] == "steady"
    assert summary["gaps"]["y"]["low"] < 27.3 / 33 - 17.7 / 33 < summary["gaps"]["y"]["high"]
    assert summary["site_means"]["d"] == {"x": None, "y": None, "z": None}
    assert summary["shares"] == summary["share_history"][-1]["shares"] == {"x": 1, "y": 0, "z": 0}
    assert summary["communication"]["messages"] == 6 * summary["communication"]["rounds"]


@pytest.mark.parametrize(("private", "tolerance"), [(False, 0), (True, 0), (True, 0.01)])
async def test_a_site_reports_its_exception_unless_the_run_is_private(tmp_path, private, tolerance):
    (tmp_path / "means.csv").write_text("site,x,y\na,.8,.4\nb,.8,.4\nc,.1,.8\n")
    settings = {"means": tmp_path / "means.csv", "private": private, "tolerance": tolerance}
    summary = await run_mesh(tmp_path / "out", **settings, policy="split", horizon=10**5)
    assert (summary["decided"], summary["best_arm"]) == (True, "x")
    assert summary["test"] == ("drift" if tolerance else "steady")
    assert summary["exceptions"] == ({} if private else {"site=c": "y"})


async def test_watching_goes_on_to_the_horizon(tmp_path):
    settings = {"rewards": DATA / "three-sites.csv", "policy": "split", "horizon": 20_000}
    summary = await run_mesh(tmp_path, **settings, watch=0.1, replay="sample")
    assert summary["requests_to_decision"] < summary["requests"] == 60_000
    assert summary["shares"][summary["best_arm"]] == pytest.approx(0.9)


def test_measurements_come_in_random_order_and_can_be_traced(tmp_path):
    (tmp_path / "probe.py").write_text(
        "def quality(site, arm):\n"
        "    with open(site + '.log', 'a') as log:\n"
        "        log.write(arm)\n"
        "    return {'x': 0.9, 'y': 0.3}[arm]\n"
    )
    summary = summary_of(
        *("run", "--sites", "a,b", "--arm-names", "x,y", "--pull", "probe.py:quality"),
        *("--policy", "split", "--delta", 1e-30, "--trace", "--out", "result"),
        cwd=tmp_path,
    )
    orders = [(tmp_path / f"{site}.log").read_text() for site in "ab"]
    assert (summary["best_arm"], summary["requests"]) == ("x", len("".join(orders)))
    assert summary["test"] == "steady"
    changes = sum(a != b for order in orders for a, b in pairwise(order))
    assert changes / summary["requests"] == pytest.approx(0.5, abs=0.15)
    traces = "".join(path.read_text() for path in (tmp_path / "result/trace").iterdir())
    types = {json.loads(line)["type"] for line in traces.splitlines()}
    assert types == {"slot-plan", "slot-totals"}


@pytest.mark.parametrize("topology", ["path", "directed-ring"])
async def test_every_live_request_counts_and_an_idle_site_holds_nobody_up(tmp_path, topology):
    async with live_mesh(tmp_path, weights="traffic", topology=topology) as (coordinator, agents):
        await eventually(lambda: all(agent.status()["rounds"] for agent in agents.values()))
        await drive(agents, all_decided(agents), UNEVEN)
        served = {site: agent.status()["choices"] for site, agent in agents.items()}
        total = sum(served.values())
        await eventually(lambda: all(a.status()["requests"] == total for a in agents.values()))
        status = agents["south"].status()
        summary = await command(coordinator, stop=True)

    assert status["requests_here"]["counted"] == served["south"] > 0
    assert status["shares"] == {"red": 1, "green": 0, "blue": 0} and status["warnings"] == []
    assert (summary["best_arm"], summary["requests"], summary["warnings"]) == ("red", total, [])
    assert summary["gaps"] == status["gaps"] and summary["uncounted_requests"] == 0
    assert {site: summary["site_requests"][site]["counted"] for site in SITES} == served
    assert summary["site_means"]["north"]["red"] == 1 and list(summary["shares"]) == ARMS
    assert summary["share_history"][0]["requests"] == 0


async def test_live_sites_that_measure_stop_once_an_arm_is_certified(tmp_path):
    probe, sites = tmp_path / "live_probe.py", ["a", "b"]
    probe.write_text("async def quality(site, arm):\n    return {'x': 0.3, 'y': 0.9}[arm]\n")
    async with live_hub(tmp_path / "out", sites, "xy", policy=["split"]) as coordinator:
        measurer = Measurer(f"{probe}:quality", None, 60, 0)
        serving = asyncio.gather(
            *(serve(options_for(coordinator, site, feed="measured"), [measurer]) for site in sites)
        )
        async with asyncio.timeout(DEADLINE_SECONDS):
            so_far = await command(coordinator, stop=False)
            while not so_far["decided"] or so_far["waiting_requests"]:
                await asyncio.sleep(0.1)
                so_far = await command(coordinator, stop=False)
        summary = await command(coordinator, stop=True)
        await serving
    assert (summary["best_arm"], summary["requests"]) == ("y", so_far["requests"])
    assert summary["waiting_requests"] == 0


async def test_late_and_missing_rewards_are_counted_with_the_coordinator_down(tmp_path):
    settings = {"policy": ["split"], "reward_window": 0.5, "min_duration": 1, "period": 0.3}
    async with live_mesh(tmp_path, **settings) as (coordinator, agents):
        await eventually(lambda: all(agent.status()["rounds"] for agent in agents.values()))
        coordinator.summary.cancel()
        north, rounds = agents["north"], agents["north"].status()["rounds"]
        late = north.choose()
        await drive(agents, all_decided(agents), UNEVEN)
        assert not north.reward(late.id, 1)
        await eventually(lambda: north.status()["requests_here"]["waiting"] == 0)
        status = north.status()
    assert status["best_arm"] == "red" and status["rounds"] > rounds + 1
    assert status["requests_here"]["uncounted"] == status["rewards"][late.arm]["missing"] == 1


async def test_tally_warns_that_it_leaves_uneven_traffic_unused(tmp_path):
    def is_warned():
        return any("--weights traffic" in text for text in agents["north"].status()["warnings"])

    async with live_mesh(tmp_path) as (coordinator, agents):
        await drive(agents, is_warned, {"north": 500, "south": 10, "west": 1})
        summary = await command(coordinator, stop=True)
    (warning,) = (text for text in summary["warnings"] if "--weights traffic" in text)
    assert warning.startswith("tally weighs all sites equally") and " 9" in warning


async def test_tally_on_even_traffic_gives_no_such_warning(tmp_path):
    async with live_mesh(tmp_path, goal="decide") as (coordinator, agents):
        await drive(agents, all_decided(agents), dict.fromkeys(SITES, 100))
        summary = await command(coordinator, stop=True)
    assert summary["warnings"] == [] and summary["requests_to_decision"] > 0
