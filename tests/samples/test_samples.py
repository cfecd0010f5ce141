"""What any release has stored opens whole in this one. tests/samples has each format version."""

import json
import shutil
import tomllib
from contextlib import closing
from random import Random

import msgpack
import msgspec
import pytest
from faults.invariants import Watcher
from faults.schedules import finish
from faults.world import World
from support import ROOT, summary_of

from meshbandit._base import PeerError
from meshbandit._mesh.masking import MaskKey
from meshbandit._mesh.messages import (
    UNNUMBERED,
    VERSION,
    Collect,
    open_envelope,
    pack,
    read_body,
    round_type,
    unpack_reply,
    unpack_request,
)
from meshbandit._policies.drrb import Drrb
from meshbandit._policies.split.horizon.learner import SlotPlan, SlotTotals
from meshbandit._policies.split.live.messages import LIVE_MESSAGES
from meshbandit._policies.split.whole import LogAnswer
from meshbandit._policies.split.whole.learner import LogTotals
from meshbandit._policies.tally.messages import BatchTotals, BatchVerdict
from meshbandit._storage.disk import Journal, journal_file
from meshbandit_coordinator._settings import SETTINGS, load_scenario
from meshbandit_lab._report import write_report
from samples import RUNS, SINCE_VERSION_2, journal_of, learned, mesh, world_of
from samples.shapes import shapes

VERSIONS = sorted(int(path.name) for path in ROOT.glob("tests/samples/[0-9]*"))
ROUNDS_AND_BATCHES = round_type(Drrb.fields) | BatchTotals | BatchVerdict
BODIES = (
    ROUNDS_AND_BATCHES | SlotPlan | SlotTotals | LogTotals | LogAnswer | LIVE_MESSAGES | MaskKey
)


@pytest.fixture(params=VERSIONS)
def sample(request, tmp_path):
    name = str(request.param)
    return shutil.copytree(ROOT / "tests/samples" / name, tmp_path / name)


def test_the_current_versions_have_a_sample():
    assert VERSIONS[-1] == VERSION == journal_file.FORMAT
    keys = tomllib.loads((ROOT / f"tests/samples/{VERSION}/every-setting.toml").read_text())
    assert {key.replace("-", "_") for key in keys} == {"format", *SETTINGS}


def test_no_stored_record_has_changed_since_its_sample():
    """If one has after a release, raise the journal's format, and write a migration."""
    assert shapes() == (ROOT / f"tests/samples/{VERSION}/shapes.txt").read_text()


def test_every_key_of_a_scenario_file_keeps_its_meaning(sample):
    path = sample / "every-setting.toml"
    scenario, stored = load_scenario(path, {}), tomllib.loads(path.read_text())
    del stored["format"]
    for key, value in stored.items():
        is_path = key in ("means", "rewards", "counts", "out", "state")
        assert scenario.given[key.replace("-", "_")] == (str(sample / value) if is_path else value)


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


def restart(world, sample, name):
    for process in world.processes:
        with closing(Journal(*journal_of(sample / name, process))) as journal:
            process.disk = journal.stored.in_memory()
    world.watcher.restarted = lambda site: None  # It was not told of the choices in the journals.
    for process in world.processes:
        process.start()


def resumed(sample, name):
    shutil.unpack_archive(sample / "journals.zip", sample)
    world = world_of(name)
    restart(world, sample, name)
    assert world.hub.session.record.has_started
    for site in world.sites:
        assert site.core.first_host.learner.steps > 1 and not site.core.experiments.have_finished
    return world, json.loads((sample / name / "summary.json").read_text())


@pytest.mark.parametrize(
    ("sample", "name"),
    [
        (version, name)
        for version in VERSIONS
        for name in RUNS
        if name != "live" and (version > 1 or name not in SINCE_VERSION_2)
    ],
    indirect=["sample"],
)
def test_a_run_resumes_from_its_journals_and_ends_as_it_would_have(sample, name):
    world, expected = resumed(sample, name)
    assert learned(finish(world)) == learned(expected)


@pytest.mark.parametrize(("sample", "test"), [(2, "drift"), (3, "steady")], indirect=["sample"])
def test_a_stored_run_of_split_keeps_its_test(sample, test):
    world, _ = resumed(sample, "split")
    assert finish(world)["test"] == test


def test_a_live_run_resumes_with_its_rewards_and_its_pending_choices(sample):
    world, expected = resumed(sample, "live")
    assert any(site.experiment().tracker.pending for site in world.sites)
    for site in world.sites:
        tracker = site.experiment().tracker
        assert "ledger" not in site.disk.parts and sum(tracker.counts.rewarded) > 40
        for serial in list(tracker._state.waiting):
            assert tracker.reward(serial, 0.5)
        assert sum(tracker.counts.rewarded) == tracker.serial
    summary = finish(world)
    assert (summary["decided"], summary["best_arm"]) == (True, expected["best_arm"])


@pytest.mark.parametrize("sample", VERSIONS[1:], indirect=True)
def test_a_mesh_resumes_with_its_experiments_evidence_counts_and_keys(sample):
    shutil.unpack_archive(sample / "journals.zip", sample)
    expected = json.loads((sample / "mesh/expected.json").read_text())
    world, answers = World(mesh.problem(), Random(0), Watcher(), now=expected["now"]), []
    world.hub.ends_when_finished = False
    restart(world, sample, "mesh")
    assert mesh.choice_for_the_key(world) == expected["choice"]
    assert world.sites[0].experiment("over").config.serve == 1
    assert (
        world.hub.session.mesh.experiments["over"]
        .record.overview["verdict"]
        .startswith(("Ship", "Ended"))
    )
    world.run(10, lambda: False)  # The stored results are from after the last choices had settled.
    for name, stored in expected["summaries"].items():
        world.operator.order(Collect(experiment=name), answers.append)
        world.run(60, lambda: answers)
        summary = answers.pop().summary
        for field in ("pulls", "retired", "epochs", "incomplete_sites"):
            assert includes(json.loads(json.dumps(summary[field])), stored[field]), (name, field)
        assert summary["requests"] >= stored["requests"] > 0, name
    site = world.sites[0]
    assert site.core.experiments.visits.choose(site.experiment(), site.now, "new key").ticket


def includes(written, stored):
    """A newer release may add fields, and changes none."""
    if isinstance(stored, dict):
        return all(name in written and includes(written[name], stored[name]) for name in stored)
    if isinstance(stored, list) and isinstance(written, list):
        added = written[len(stored) :]  # A record that is written as a list may grow by nulls.
        is_whole = len(written) >= len(stored) and all(each is None for each in added)
        return is_whole and all(map(includes, written, stored))
    return written == stored


def test_each_type_of_message_is_read_and_written_as_it_was():
    """Only the current protocol's, since a process refuses any other."""
    messages = json.loads((ROOT / f"tests/samples/{VERSION}/messages.json").read_text())
    assert len(messages) >= 13
    bodies = msgspec.msgpack.Decoder(BODIES)
    for kind, text in messages.items():
        data = bytes.fromhex(text)
        stored = msgpack.unpackb(data, strict_map_key=False)
        if kind.islower():
            envelope = open_envelope(data, stored[1], stored[3])
            body = read_body(envelope, bodies if envelope.sequence else UNNUMBERED)
            assert msgspec.msgpack.decode(msgspec.msgpack.encode(body)) == stored[6], kind
            continue
        try:
            written = pack(unpack_request(data))
        except PeerError:
            written = pack(unpack_reply(data))
        assert includes(msgspec.msgpack.decode(written)[1], stored[1]), kind
