"""What any release has stored opens whole in this one. tests/samples has each format version."""

import json
import shutil
import tomllib
from contextlib import closing

import msgpack
import msgspec
import pytest
from faults.schedules import finish
from support import ROOT, summary_of

from meshbandit._base import PeerError
from meshbandit._policies.drrb import Drrb
from meshbandit._protocol import (
    UNNUMBERED,
    Totals,
    Verdict,
    open_envelope,
    pack_reply,
    pack_request,
    read_body,
    round_type,
    unpack_reply,
    unpack_request,
)
from meshbandit._storage import Journal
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
    return shutil.copytree(request.param, tmp_path / request.param.name)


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
    assert includes(again, drrb)


def resumed(sample, name):
    shutil.unpack_archive(sample / "journals.zip", sample)
    world = world_of(name)
    for process in world.processes:
        with closing(Journal(*journal_of(sample / name, process))) as journal:
            process.disk = journal.stored.in_memory()
    world.watcher.restarted = lambda site: None  # It was not told of the choices in the journals.
    for process in world.processes:
        process.start()
    assert world.hub.session.record.has_started
    for site in world.sites:
        assert site.core.first_host.learner.steps > 1 and not site.core.experiments.have_finished
    return world, json.loads((sample / name / "summary.json").read_text())


@pytest.mark.parametrize("name", [name for name in RUNS if name != "live"])
def test_a_run_resumes_from_its_journals_and_ends_as_it_would_have(sample, name):
    world, expected = resumed(sample, name)
    assert learned(finish(world)) == learned(expected)


def test_a_live_run_resumes_with_its_rewards_and_its_pending_choices(sample):
    world, expected = resumed(sample, "live")
    assert any(site.experiment().tracker.pending for site in world.sites)
    for site in world.sites:
        tracker = site.experiment().tracker
        assert "ledger" not in site.disk.parts and sum(tracker.counts.rewarded) > 50
        for serial in list(tracker._state.waiting):
            assert tracker.reward(serial, 0.5)
        assert sum(tracker.counts.rewarded) == tracker.serial
    summary = finish(world)
    assert (summary["decided"], summary["best_arm"]) == (True, expected["best_arm"])


def includes(written, stored):
    """A newer release may add fields, and changes none."""
    if isinstance(stored, dict):
        return all(name in written and includes(written[name], stored[name]) for name in stored)
    return written == stored


def test_each_type_of_message_is_read_and_written_as_it_was(sample):
    messages, version = json.loads((sample / "messages.json").read_text()), int(sample.name[-1])
    assert len(messages) >= 13
    bodies = msgspec.msgpack.Decoder(round_type(Drrb.fields) | Totals | Verdict)
    for kind, text in messages.items():
        data = bytes.fromhex(text)
        stored = msgpack.unpackb(data, strict_map_key=False)
        if kind.islower():
            envelope = open_envelope(data, stored[1], stored[3])
            body = read_body(envelope, bodies if envelope.sequence else UNNUMBERED)
            assert msgspec.msgpack.decode(msgspec.msgpack.encode(body)) == stored[6], kind
            continue
        try:
            written = pack_request(unpack_request(data))
        except PeerError:
            written = pack_reply(unpack_reply(data), version)
        assert includes(msgspec.msgpack.decode(written)[1], stored[1]), kind
