"""What any release has stored opens whole in this one. tests/samples has each format version."""

import json
import shutil
import tomllib
from contextlib import closing

import msgpack
import msgspec
import pytest
from faults.schedules import deliver, finish
from support import ROOT, summary_of

from meshbandit._policies.drrb import Drrb
from meshbandit._protocol import Codec, Totals, Verdict, control, round_type
from meshbandit._storage import Journal
from meshbandit_coordinator._membership import fingerprint, read_journal
from meshbandit_coordinator._settings import load_scenario
from meshbandit_lab._report import write_report
from samples import RUNS, journal_of, world_of

SAME = ("best_arm", "decided_at", "eliminated", "estimates", "pulls", "regret")


def learned(summary):
    """Rounded, since the last bits of a logarithm depend on the processor."""
    text = json.dumps([summary[key] for key in SAME])
    return json.loads(text, parse_float=lambda number: round(float(number), 8))


@pytest.fixture(params=sorted(ROOT.glob("tests/samples/[0-9]*")), ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


def test_every_key_of_a_scenario_file_keeps_its_meaning(sample):
    path = sample / "every-setting.toml"
    scenario, stored = load_scenario(path, {}), tomllib.loads(path.read_text())
    del stored["format"]
    for key, value in stored.items():
        is_path = key in ("means", "rewards", "out", "state")
        assert getattr(scenario, key.replace("-", "_")) == (
            str(sample / value) if is_path else value
        )


def test_a_runs_folder_gives_its_report_and_repeats_the_run(sample, tmp_path):
    stored = json.loads((sample / "run/summary.json").read_text())
    page = write_report(sample / "run").read_text()
    assert stored["best_arm"] in page and f"{stored['decided_at']:,}" in page
    again = summary_of("run", sample / "run/scenario.toml", cwd=tmp_path)
    assert stored.keys() <= again.keys()
    assert learned(again) == learned(stored)


def test_a_simulations_folder_gives_its_report_and_repeats_it(sample, tmp_path):
    drrb, tally = json.loads((sample / "simulate/summary.json").read_text())["results"]
    page = write_report(sample / "simulate").read_text()
    assert drrb["policy"] in page and tally["policy"] in page
    again, _ = summary_of("simulate", sample / "simulate/scenario.toml", cwd=tmp_path)["results"]
    assert drrb.items() <= again.items()


def resumed(sample, name):
    shutil.unpack_archive(sample / "journals.zip", sample)
    world = world_of(name)
    for process in world.processes:
        with closing(Journal(*journal_of(sample / name, process))) as journal:
            process.disk = journal.stored.in_memory()
        process.start()
    assert read_journal(world.hub.disk)[0].fingerprint == fingerprint(world.problem)
    for site in world.sites:
        assert site.member.node.learner.steps > 1 and not site.member.is_finished
    return world, json.loads((sample / name / "summary.json").read_text())


@pytest.mark.parametrize("name", [name for name in RUNS if name != "live"])
def test_a_run_resumes_from_its_journals_and_ends_as_it_would_have(sample, name):
    world, expected = resumed(sample, name)
    assert learned(finish(world)) == learned(expected)


def test_a_live_run_resumes_with_its_rewards_and_its_pending_choices(sample):
    world, expected = resumed(sample, "live")
    assert any(site.member.tracker.pending for site in world.sites)
    for site in world.sites:
        tracker = site.member.tracker
        assert "ledger" not in site.disk.parts and sum(tracker.counts.rewarded) > 50
        for serial in list(tracker._waiting):
            deliver(world, site, serial, 0.5)
        assert sum(tracker.counts.rewarded) == tracker.serial
    summary = finish(world)
    assert (summary["decided"], summary["best_arm"]) == (True, expected["best_arm"])


def test_each_type_of_message_is_read_and_written_as_it_was(sample):
    messages = json.loads((sample / "messages.json").read_text())
    assert len(messages) == 13
    for kind, text in messages.items():
        data = bytes.fromhex(text)
        stored = msgpack.unpackb(data, strict_map_key=False)
        if kind.islower():
            _, run, _, sender, *_ = stored
            codec = Codec(run, sender, round_type(Drrb.fields) | Totals | Verdict)
            written = codec.pack(*codec.unpack(sender, data))
        elif kind in ("Status", "Command"):
            written = control.pack(control.unpack_request(data))
        else:
            written = control.pack(control.unpack_directive(data))
        assert msgspec.msgpack.decode(written) == stored, kind
