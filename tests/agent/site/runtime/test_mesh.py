"""Whole runs over encrypted loopback TCP, with the agents on the test's own event loop."""

import asyncio
import json
import socket

import numpy as np
import pytest
from support import DATA, TOKEN, eventually, free_port, hub, options_for, run_mesh

from meshbandit import InputError, RunError
from meshbandit._site.core import replayed, reporter
from meshbandit._site.runtime import Agent, AgentOptions, serve
from meshbandit_coordinator._session import agents
from meshbandit_lab import simulate

THREE = {
    "rewards": DATA / "three-sites.csv",
    "replay": "in-order",
    "topology": "path",
    "horizon": 5_000,
}
NAMED = {
    "sites": "north,middle,south",
    "arm_names": "red,green,blue",
    "replay": "in-order",
    "topology": "path",
    "horizon": 5_000,
}
ELIMINATED = {"blue": 402, "red": 648}
SMALL = {"agents": 5, "arms": 4, "horizon": 3_000}


def assert_same(summary, settings):
    (simulation,) = simulate(trials=1, **settings).values()
    simulated = simulation.summary()
    for key in ("best_arm", "decided_at", "eliminated", "pulls", "error_bound", "graph"):
        assert summary[key] == simulated[key], key
    assert summary["regret"] == pytest.approx(simulated["regret"], abs=2e-6)
    if "tally" in summary["policy"]:  # Its bytes are an estimate.
        del simulated["communication"]["bytes"]
    assert simulated["communication"].items() <= summary["communication"].items()
    for arm, estimate in summary["estimates"].items():
        assert estimate == pytest.approx(simulated["estimates"][arm], abs=1e-9)
    return simulated


@pytest.mark.parametrize(
    "settings",
    [
        {"topology": "ring:4"},
        {"topology": "star", "noise": "beta", "mixing": "perron"},
        {"topology": "directed-ring", "radius": "tight", "seed": 3},
        {"topology": "erdos-renyi:0.5", "radius": "tight", "seed": 4, "horizon": 20_000},
        {"agents": 1, "radius": "tight"},
        {"horizon": 3},
        {"horizon": 4},
    ],
)
async def test_drrb_over_sockets_equals_one_simulated_trial_to_the_bit(tmp_path, settings):
    summary = await run_mesh(tmp_path, **SMALL | settings)
    assert summary["estimates"] == assert_same(summary, SMALL | settings)["estimates"]


@pytest.mark.parametrize("topology", ["path", "complete", "directed-ring"])
@pytest.mark.parametrize(
    ("goal", "horizon"), [("decide", 5_000), ("decide", 30), ("reward", 700), ("reward", 2)]
)
async def test_tally_over_sockets_equals_its_simulation_on_a_replay(
    tmp_path, topology, goal, horizon
):
    settings = THREE | {"policy": "tally", "goal": goal, "topology": topology, "horizon": horizon}
    summary = await run_mesh(tmp_path, **settings)
    assert_same(summary, settings)
    assert summary["communication"]["messages"] == 4 * summary["communication"]["rounds"]


async def test_sites_weigh_alike_although_pooling_the_rows_would_pick_another_arm(tmp_path):
    rows = ["big,a,0.9"] * 100 + ["big,b,0.6"] * 100 + ["x,a,0.1", "x,b,0.8", "y,a,0.1", "y,b,0.8"]
    pooled = {arm: np.mean([float(row[-3:]) for row in rows if f",{arm}," in row]) for arm in "ab"}
    assert pooled["a"] > pooled["b"]
    (tmp_path / "t.csv").write_text("\n".join(["site,arm,reward", *rows]))
    summary = await run_mesh(tmp_path, rewards=tmp_path / "t.csv", replay="sample")
    assert (summary["best_arm"], summary["decided"]) == ("b", True)


async def test_the_trace_shows_only_neighbours_and_silence_after_the_last_elimination(tmp_path):
    summary = await run_mesh(tmp_path, lambda site: {"out": tmp_path}, trace=True, **THREE)
    lines = [
        json.loads(line)
        for path in tmp_path.glob("trace-*")
        for line in path.read_text().splitlines()
    ]
    assert len(lines) == summary["communication"]["messages"] == 1_024
    assert all("middle" in (line["sender"], line["receiver"]) for line in lines)
    assert max(line["round"] for line in lines) == summary["pulls"]["north"]["red"] - 1
    assert {arm for line in lines for arm in line["labels"]} == set(ELIMINATED)


async def test_units_are_the_users_and_minimize_turns_the_answer_round(tmp_path):
    (tmp_path / "t.csv").write_text("pop;slow;fast\na;180;20,5\nb;160;59,5\n")
    summary = await run_mesh(
        tmp_path, means=tmp_path / "t.csv", range="0:200", minimize=True, noise="beta"
    )
    fast, slow = summary["estimates"]["fast"], summary["estimates"]["slow"]
    assert summary["best_arm"] == "fast"
    assert fast["low"] < 40 < fast["high"] and slow["low"] < 170 < slow["high"]
    assert summary["regret"]["individual_mean"] == pytest.approx(
        130 * summary["pulls"]["a"]["slow"]
    )


async def test_data_at_the_sites_gives_the_same_eliminations_and_no_regret(tmp_path):
    own = {"feed": "file", "rewards": THREE["rewards"]}
    summary = await run_mesh(tmp_path, lambda site: own, **NAMED)
    assert (summary["eliminated"], summary["regret"]) == (ELIMINATED, None)


async def test_an_agent_is_given_only_its_own_rows_even_in_many_pieces(tmp_path, monkeypatch):
    for module in (agents, reporter):
        monkeypatch.setattr(module, "LEAST_PIECE_BYTES", 8)
    given = {}
    real = replayed.Replay
    monkeypatch.setattr(
        replayed,
        "Replay",
        lambda rewards, seed, site: real(given.setdefault(site, rewards), seed, site),
    )
    assert (await run_mesh(tmp_path, **THREE))["eliminated"] == ELIMINATED
    assert given[0].values.tolist() == [1, 1, 1, 0.8, 0.6, 0.8, 0.7, 0, 0.2]


@pytest.mark.parametrize("hidden", [{"middle"}, {"north", "south"}])
async def test_sites_that_only_dial_take_part(tmp_path, hidden):
    summary = await run_mesh(tmp_path, lambda site: {"outbound_only": site in hidden}, **THREE)
    assert summary["eliminated"] == ELIMINATED


async def test_an_edge_between_two_sites_that_only_dial_is_refused_by_name(tmp_path):
    async with hub(tmp_path, **THREE) as coordinator:
        options = [
            options_for(coordinator, site, outbound_only=site != "south")
            for site in ("north", "middle", "south")
        ]
        errors = await asyncio.gather(*map(serve, options), return_exceptions=True)
        assert "north and middle" in (await coordinator.summary)["reason"]
    assert all(
        isinstance(error, InputError) and "north and middle" in str(error) for error in errors
    )


async def test_host_names_and_an_advertised_address_apart_from_the_bound_one(tmp_path):
    def each(site):
        port = free_port()
        return {"bind": f"tcp://127.0.0.1:{port}", "advertise": f"tcp://localhost:{port}"}

    assert (await run_mesh(tmp_path, each, **THREE))["eliminated"] == ELIMINATED


async def test_ipv6(tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert (await run_mesh(tmp_path, bind=("::1", 0), **THREE))["eliminated"] == ELIMINATED


async def test_agents_wait_for_a_late_coordinator_and_take_free_sites(tmp_path):
    port = free_port()
    options = AgentOptions(join=f"tcp://localhost:{port}", token=TOKEN)
    async with (
        Agent(options) as a,
        Agent(options) as b,
        Agent(options) as c,
        hub(tmp_path, ("127.0.0.1", port), **THREE) as coordinator,
    ):
        await asyncio.gather(a.ended, b.ended, c.ended)
        assert (await coordinator.summary)["eliminated"] == ELIMINATED


async def test_an_agent_with_no_coordinator_gives_up_and_says_where_it_looked():
    options = AgentOptions(join=f"tcp://127.0.0.1:{free_port()}", token=TOKEN, join_timeout=0.3)
    with pytest.raises(RunError, match=f"no answer from a coordinator at {options.join}"):
        await serve(options)


async def test_the_join_timeout_names_who_is_missing(tmp_path):
    async with (
        hub(tmp_path, **THREE) as coordinator,
        Agent(options_for(coordinator, "middle")) as agent,
    ):
        await agent.admitted.wait()
        coordinator.session.join_seconds = 0.01
        summary = await coordinator.summary
        assert (await agent.ended).status == summary["status"] == "failed"
    assert "1 of 3" in summary["reason"] and "missing: north, south" in summary["reason"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"site": "north"}, "north already has an agent"),
        ({"site": "suoth"}, "did you mean 'south'"),
        ({"feed": "live"}, "not live"),
        ({"site": "south", "feed": "file", "rewards": THREE["rewards"]}, "rewards of its own"),
        ({"range": "0:100"}, "--range 0:1"),
    ],
)
async def test_a_misfit_agent_is_refused_and_takes_no_seat(tmp_path, options, message):
    async with (
        hub(tmp_path, **THREE) as coordinator,
        Agent(options_for(coordinator, "north")) as first,
    ):
        await first.admitted.wait()
        with pytest.raises(InputError, match=message):
            await serve(options_for(coordinator, **options))
        assert len(coordinator.session.agents.admissions.agents) == 1


async def test_a_surplus_agent_is_refused_while_the_run_goes_on(tmp_path):
    async with (
        hub(tmp_path, agents=2, gap=0, horizon=10**9) as coordinator,
        Agent(options_for(coordinator)) as first,
        Agent(options_for(coordinator)),
    ):
        node = await eventually(lambda: first.core.first_host)
        with pytest.raises(InputError, match="surplus"):
            await serve(options_for(coordinator))
        rounds = node.message_counts.rounds
        await eventually(lambda: node.message_counts.rounds > rounds)


async def test_dropped_connections_lose_nothing(tmp_path):
    async with hub(tmp_path, **THREE) as coordinator:

        async def keep_hanging_up(agent):
            node = await eventually(lambda: agent.core.first_host)
            real = agent._connections.peers.send

            def send(site, data):
                if (
                    node.message_counts.rounds % 100 == 50
                    and node.message_counts.rounds not in dropped
                ):
                    dropped.add(node.message_counts.rounds)
                    agent._connections.peers.redial(site, float("inf"), 0)
                else:
                    real(site, data)

            agent._connections.peers.send, dropped = send, set()

        await asyncio.gather(
            *(
                serve(options_for(coordinator, site), [keep_hanging_up])
                for site in ("north", "middle", "south")
            )
        )
        summary = await coordinator.summary
    assert (summary["eliminated"], summary["communication"]["messages"]) == (ELIMINATED, 1_024)
    assert summary["communication"]["resends"] > 0
