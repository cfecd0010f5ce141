"""What is written into a result folder, what is read from it, and the manual all agree."""

import json
import re
from pathlib import Path

import msgspec
import pytest
from live_support import all_decided, command, drive, live_mesh
from report_support import simulated
from support import DATA, run_mesh

from meshbandit._results import as_json, json_keys
from meshbandit_coordinator._results import read_instance, read_summary
from meshbandit_coordinator._summaries import Instance, Result, Summary

TESTS = Path(__file__).parents[2]
TABLE = {"rewards": DATA / "three-sites.csv", "replay": "sample", "horizon": 300}


def undeclared(written, read, path=""):
    """The places in a document that were lost or changed by reading it."""
    if isinstance(written, list):
        return [
            place for pair in zip(written, read, strict=True) for place in undeclared(*pair, path)
        ]
    if not isinstance(written, dict):
        return [] if written == read else [path]
    lost = [f"{path}/{name}" for name in written if name not in read]
    kept = (name for name in written if name in read)
    return lost + [
        place for name in kept for place in undeclared(written[name], read[name], f"{path}/{name}")
    ]


def undeclared_in(folder):
    instance, summary = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("instance", "summary")
    )
    read = as_json(read_summary(summary)), msgspec.to_builtins(read_instance(instance))
    return undeclared(summary, read[0]) + undeclared(instance, read[1])


@pytest.mark.parametrize("trials", [1, 2])
def test_every_field_of_a_simulation_is_declared(tmp_path, trials):
    policies = ["split", "tally", "drrb"]
    assert undeclared_in(simulated(tmp_path, **TABLE, policy=policies, trials=trials)) == []


@pytest.mark.parametrize(
    ("policy", "private"), [("split", False), ("tally", False), ("split", True)]
)
async def test_every_field_of_a_run_is_declared(tmp_path, policy, private):
    await run_mesh(
        tmp_path, **TABLE, policy=policy, private=private, topology="complete", out=str(tmp_path)
    )
    assert undeclared_in(tmp_path) == []


async def test_every_field_of_a_live_result_is_declared(tmp_path):
    async with live_mesh(tmp_path, weights="traffic", out=str(tmp_path)) as (coordinator, agents):
        await drive(agents, all_decided(agents), dict.fromkeys(agents, 200))
        await command(coordinator, stop=True)
    assert undeclared_in(tmp_path) == []


@pytest.mark.parametrize("release", ["1", "2"])
@pytest.mark.parametrize("kind", ["run", "simulate"])
def test_results_of_earlier_releases_are_read_whole(release, kind):
    assert undeclared_in(TESTS / "samples" / release / kind) == []


def test_what_the_first_release_did_not_record_is_derived_or_unknown():
    summary = json.loads((TESTS / "samples/1/run/summary.json").read_text())
    counts = {"served": 9, "rewarded": 5, "clipped": 1, "refused": 0, "missing": 3}
    result = read_summary(summary | {"rewards": {"arm-0": counts}}).single
    later = json.loads((TESTS / "samples/2/run/summary.json").read_text())  # Of the same run.
    assert result.answer == read_summary(later).single.answer
    own = result.run.counts.rewards["arm-0"]
    assert (own.pending, own.counted, own.defaulted) == (1, None, None)


def test_a_reader_ignores_a_field_that_it_does_not_know():
    summary = json.loads((TESTS / "samples/1/run/summary.json").read_text())
    later = summary | {"new": 1, "graph": summary["graph"] | {"girth": 3}}
    assert read_summary(later) == read_summary(summary)
    assert set(undeclared(later, as_json(read_summary(later)))) == {"/new", "/graph/girth"}


def test_the_manual_names_every_field():
    named = set(re.findall(r"`(\w+)`", (TESTS.parent / "docs/formats.md").read_text()))
    fields = {name for each in (Summary, Result) for name, _, _ in json_keys(each)}
    assert {*fields, *Instance.__struct_fields__} - named == set()
