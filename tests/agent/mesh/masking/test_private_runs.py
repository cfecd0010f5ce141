"""Private runs over loopback sockets, beside the same runs in the open."""

import asyncio
import json

import numpy as np
import pytest
from support import DATA, hub, options_for, run_mesh

from meshbandit._base import InputError
from meshbandit._mesh.masking import seeds
from meshbandit._site.runtime import serve
from meshbandit_lab._report import write_report

SMALL = {"agents": 4, "arms": 3, "noise": "beta", "topology": "ring:2"}


@pytest.mark.parametrize(
    "settings",
    [
        {**SMALL, "policy": "tally[goal=decide]"},
        {**SMALL, "policy": "tally", "horizon": 333, "topology": "directed-ring"},
        pytest.param(
            {**SMALL, "policy": "tally", "horizon": 10**12, "noise": "bernoulli", "agents": 3},
            marks=pytest.mark.system,
        ),
        {**SMALL, "policy": "split"},
        {
            "rewards": DATA / "three-sites.csv",
            "weights": "traffic",
            "horizon": 200,
            "replay": "sample",
        },
        {"rewards": DATA / "three-sites.csv"},
    ],
    ids=["decide", "cut short", "huge batches", "split", "weights", "whole"],
)
async def test_the_answer_is_that_of_the_open_run(tmp_path, settings):
    plain = await run_mesh(tmp_path / "plain", **settings)
    private = await run_mesh(tmp_path / "private", private=True, **settings)
    for field in ("status", "best_arm", "decided_at", "eliminated", "requests", "error_bound"):
        assert private[field] == plain[field], field
    for site, pulls in plain["pulls"].items():
        assert private["pulls"][site] == pytest.approx(pulls, rel=1e-6)
    for part in ("estimates", "gaps"):
        for arm, figures in plain.get(part, {}).items():
            assert private[part][arm] == pytest.approx(figures, abs=1e-8)
    assert private["private"]["colluders"] == 2
    assert private["communication"]["refused"] == 0


async def test_masks_owe_nothing_to_the_seed_or_the_token_and_are_written_nowhere(
    tmp_path, monkeypatch, caplog
):
    used = []

    def masks_from(seed, *details, real=seeds.masks_from):
        used.append((seed, real(seed, *details)))
        return used[-1][1]

    async def masks_of_a_run(folder):
        used.clear()
        settings = {**SMALL, "policy": "split", "horizon": 30, "trace": True}
        summary = await run_mesh(folder, lambda site: {"out": folder}, private=True, **settings)
        written = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        written += caplog.text.encode()
        for seed, masks in used:
            forms = seed, seed.hex().encode(), masks.tobytes(), b"%d" % masks[1]
            assert not any(form in written for form in forms)
        return summary, set(np.concatenate([masks for _, masks in used]).tolist())

    monkeypatch.setattr(seeds, "masks_from", masks_from)
    caplog.set_level("DEBUG")
    first, first_masks = await masks_of_a_run(tmp_path / "first")
    second, second_masks = await masks_of_a_run(tmp_path / "second")
    assert first["estimates"] == second["estimates"]
    assert len(first_masks) == len(second_masks) > 100
    assert first_masks.isdisjoint(second_masks)

    lines = (tmp_path / "first" / "trace-1.jsonl").read_text().splitlines()
    sent = [line for line in map(json.loads, lines) if line["type"] == "slot-totals"]
    assert min(min(line["sum"][0]) for line in sent) > 2**40


async def test_a_result_and_its_report_have_no_sites_means(tmp_path):
    summary = await run_mesh(tmp_path, private=True, policy="split", **SMALL)
    (instance,) = tmp_path.glob("*/instance.json")
    assert json.loads(instance.read_text())["means"] is None
    assert "site_means" not in summary
    assert f"The best arm is {summary['best_arm']}" in write_report(instance.parent).read_text()


async def test_a_private_agent_refuses_an_open_run_and_joins_a_private_one(tmp_path):
    settings = {**SMALL, "policy": "tally", "horizon": 30}
    async with hub(tmp_path, **settings) as coordinator:
        with pytest.raises(InputError, match="started with --private, and the experiment was not"):
            await asyncio.wait_for(serve(options_for(coordinator, private=True)), 100)
    summary = await run_mesh(tmp_path, lambda site: {"private": True}, private=True, **settings)
    assert summary["status"] == "complete"
