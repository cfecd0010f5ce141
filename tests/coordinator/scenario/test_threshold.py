"""``--threshold`` between real agents, on latencies that have no upper bound."""

from collections import Counter

import pytest
from live_support import all_decided, command, live_mesh
from support import eventually, run_mesh

# The arm that is nearly always fast has by far the worse mean.
MILLISECONDS = {"spiky": [50] * 9 + [10**7], "steady": [150] + [250] * 9}
SETTINGS = {"threshold": 200, "minimize": True}


def check(summary):
    assert (summary["best_arm"], summary["decided"]) == ("spiky", True)
    assert summary["objective"].startswith("share of rewards at or below 200")
    assert 1 >= summary["estimates"]["spiky"]["mean"] > 0.5 > summary["estimates"]["steady"]["mean"]


@pytest.mark.parametrize("policy", ["drrb[radius=tight]", "tally[goal=decide]", "split"])
async def test_a_log_is_compared_by_its_share_of_fast_answers(tmp_path, policy):
    rows = [
        f"{site},{arm},{ms}" for site in "xy" for arm, own in MILLISECONDS.items() for ms in own
    ]
    (tmp_path / "log.csv").write_text("\n".join(["site,arm,reward", *rows]))
    log = {"rewards": tmp_path / "log.csv", "replay": "sample", "horizon": 500, "delta": 1e-4}
    check(await run_mesh(tmp_path, **SETTINGS, **log, policy=policy))


@pytest.mark.parametrize("policy", ["tally[goal=decide]", "split"])
async def test_live_rewards_of_any_size_are_taken(tmp_path, policy):
    settings = {"arms": list(MILLISECONDS), "policy": policy, "delta": 1e-4}
    async with live_mesh(tmp_path, ["x", "y"], **SETTINGS, **settings) as (coordinator, agents):
        calls = Counter()

        def serve_until_decided():
            for agent in [*agents.values()] * 10:
                choice = agent.choose()
                calls[choice.arm] += 1
                assert agent.reward(choice.id, MILLISECONDS[choice.arm][calls[choice.arm] % 10])
            return all_decided(agents)()

        await eventually(serve_until_decided)
        check(await command(coordinator, stop=True))
