"""Writes a version's sample into the named folder, all but every-setting.toml."""

import json
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import msgpack
from faults.schedules import finish
from support import cli

from meshbandit._mesh.messages import (
    Collect,
    Collected,
    CurrentRun,
    Refused,
    StatusRequest,
    WhichRun,
    pack,
)
from meshbandit._serving.choices import event_log
from meshbandit._storage import Changes
from meshbandit._storage.disk import Journal
from samples import RUNS, journal_of, world_of
from samples.mesh import choice_for_the_key, eventful_mesh
from samples.shapes import shapes


def write_journals(folder, messages):
    """Cut each run short, keep what its disks hold, and note how it would have ended."""
    event_log._EVENTS_BEFORE_SNAPSHOT = 40  # So that a short run has both a snapshot and events.
    for name, (_, seconds) in RUNS.items():
        world = world_of(name)
        listen(world, messages)
        world.run(seconds, lambda: False)
        write_disks(folder / name, world)
        (folder / name / "summary.json").write_text(json.dumps(finish(world)))
    world = eventful_mesh(lambda world: listen(world, messages))
    expected = {"choice": choice_for_the_key(world), "now": world.now}
    write_disks(folder / "mesh", world)
    expected["summaries"] = {
        name: world.command(Collect(experiment=name)).summary
        for name in (each.config.name for each in world.mesh.running())
    }
    (folder / "mesh/expected.json").write_text(json.dumps(expected))
    for lock in folder.rglob("*.lock"):
        lock.unlink()


def write_disks(folder, world):
    for process in world.processes:
        with closing(Journal(*journal_of(folder, process))) as journal:
            disk = process.disk
            journal.save(Changes(disk.parts, rows=dict(disk.rows.scan(b"", b"\xff"))))
            for number, log in disk.logs.items():
                for entry in log:
                    journal.save(Changes(logs={number: entry}))


def listen(world, messages):
    """Keep the longest message of each type."""
    send = world.send

    def keep(sender, receiver, data, address):
        fields = msgpack.unpackb(data, strict_map_key=False)
        kind = (fields[min(6, len(fields) - 1)] or {"type": "nil"})["type"]
        if kind != "round" or b"labels" in data:  # Only drrb's rounds have those.
            messages[kind] = max(messages.get(kind, ""), data.hex(), key=len)
        send(sender, receiver, data, address)

    world.send = keep


def main(folder):
    folder.mkdir(exist_ok=True)
    unsimulated = [
        *(StatusRequest(1), Refused("a reason", True), Collected("a folder", {"format": 1})),
        *(WhichRun(), CurrentRun("run", True), Collect(stop=True, number=1)),
    ]
    messages = {each.__struct_config__.tag: pack(each).hex() for each in unsimulated}
    with tempfile.TemporaryDirectory() as journals:
        write_journals(Path(journals), messages)
        shutil.make_archive(folder / "journals", "zip", journals)
    (folder / "messages.json").write_text(json.dumps(messages, indent=1, sort_keys=True) + "\n")
    (folder / "shapes.txt").write_text(shapes())
    small = "--agents", 2, "--arms", 3, "--horizon", 3_000, "--no-report", "--out"
    cli("run", *small, folder / "run").check_returncode()
    policies = "--policy", "drrb", "--policy", "tally"
    cli("simulate", "--trials", 2, *policies, *small, folder / "simulate").check_returncode()


main(Path(sys.argv[1]))
