"""What is written into a result folder, what is read from it, and the manual all agree."""

import json
import re
from pathlib import Path

import msgspec
import pytest
from live_support import all_decided, command, drive, live_mesh
from report_support import simulated
from support import DATA, run_mesh

from meshbandit_coordinator._results import Instance, Result, Summary, results_of

TESTS = Path(__file__).parents[2]
TABLE = {"rewards": DATA / "three-sites.csv", "replay": "sample", "horizon": 300}


def undeclared(written, read, path=""):
    """The places in a document that did not come through its conversion to the schema."""
    if isinstance(written, list):
        return [
            place for pair in zip(written, read, strict=True) for place in undeclared(*pair, path)
        ]
    if not isinstance(written, dict):
        return []
    lost = [f"{path}/{name}" for name in written if name not in read]
    kept = (name for name in written if name in read)
    return lost + [
        place for name in kept for place in undeclared(written[name], read[name], f"{path}/{name}")
    ]


def undeclared_in(folder):
    instance, summary = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("instance", "summary")
    )
    read = msgspec.to_builtins(msgspec.convert(summary, Summary))
    if "results" not in summary:
        read |= msgspec.to_builtins(results_of(summary)[0])
    read_instance = msgspec.to_builtins(msgspec.convert(instance, Instance))
    return undeclared(summary, read) + undeclared(instance, read_instance)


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


@pytest.mark.parametrize("kind", ["run", "simulate"])
def test_results_of_format_1_are_read_whole(kind):
    assert undeclared_in(TESTS / "samples" / "1" / kind) == []


def test_a_reader_ignores_a_field_that_it_does_not_know():
    summary = json.loads((TESTS / "samples/1/run/summary.json").read_text())
    later = summary | {"new": 1, "graph": summary["graph"] | {"girth": 3}}
    assert results_of(later) == results_of(summary)
    assert {"/new", "/graph/girth"} <= {
        *undeclared(later, msgspec.to_builtins(results_of(later)[0]))
    }


def test_the_manual_names_every_field():
    named = set(re.findall(r"`(\w+)`", (TESTS.parent / "docs/formats.md").read_text()))
    fields = {name for each in (Instance, Summary, Result) for name in each.__struct_fields__}
    assert fields - named == set()
