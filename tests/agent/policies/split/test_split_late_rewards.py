"""Two shortcuts that late rewards invite in live use: one biases the test, and one slows it."""

import numpy as np
import pytest
from live_support import live_mesh
from support import eventually

from meshbandit._policies.split.evidence.contest import Rules
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._policies.split.live.messages import PeriodPlan
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.live.sampler import PeriodSampler
from meshbandit._serving.sampler import SamplerHost


async def test_settled_periods_wait_for_an_earlier_one_that_has_not_settled(tmp_path, monkeypatch):
    """Counting the periods as they settle would take those that went well first."""
    opened, real = [], PeriodSampler.open
    monkeypatch.setattr(PeriodSampler, "open", lambda *given: opened.append(real(*given)))
    async with live_mesh(tmp_path, ["north"], weights="traffic", delta=1e-9) as (_, agents):
        agent, later = agents["north"], []
        await eventually(lambda: agent.status()["rounds"])
        slow = agent.choose()
        opened.clear()

        def several_periods_have_passed():
            later.append(agent.choose())
            assert agent.reward(later[-1].id, 1)
            return len(opened) > 4

        await eventually(several_periods_have_passed)
        assert slow.counted and agent.status()["requests"] == 0
        agent.reward(slow.id, 0)
        await eventually(lambda: agent.status()["requests"] == 1 + len(later))


def test_a_guess_takes_a_waiting_choice_for_the_default_reward():
    """Only conversions are reported, so the rewards that have come so far are all 1."""
    sampler = PeriodSampler(SamplerHost(60.0, 0.0, [].append, [].append), 2, b"secret")
    allocation, unknown = Evidence.begin(2, Rules(delta=0.05)).allocation(), np.full(2, np.nan)
    sampler.open(PeriodPlan(Period(0, 0), allocation, 0.0), unknown, 0.0)
    for serial in range(2_000):
        pick = sampler.pick(serial, room=1)
        sampler.on_chosen(serial, pick, 0.0)
        if serial % 10 == 0:
            sampler.on_settled(serial, pick, 1.0, "rewarded")
    sampler.open(PeriodPlan(Period(0, 1), allocation, 1.0), unknown, 1.0)
    assert sampler.current.guesses == pytest.approx([0.1, 0.1], abs=0.03)
