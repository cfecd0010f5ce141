"""Writes 2/in-flight.tar.xz: meshes of release 0.2.0, cut short with sums on their way.

Run it with that release's source and tests on the path, and the archive's name as its argument.
Each folder has the journals of one moment, and what the release made of them when it resumed.
"""

import json
import sys
import tarfile
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path
from random import Random

import msgspec
from faults import schedules
from faults.invariants import Watcher
from faults.live_world import LiveWorld
from faults.world import World

from samples import journal_of, mesh


class ResumedWorld(LiveWorld):
    def __init__(self, now):
        World.__init__(self, mesh.problem(), Random(0), Watcher(), 0.5, now)
        self.hub.ends_when_finished = False


def world_for(name, now):
    if name == "live":
        return ResumedWorld(now)
    problem = schedules.variant(schedules.problem(int(name)), "wait")
    return World(problem, Random(0), Watcher(), now=now)


def outcome(name, disks, now, collect):
    """What comes of these disks, with no further traffic. ``collect`` is the command's type."""
    world = world_for(name, now)
    for process, disk in zip(world.processes, disks, strict=True):
        process.disk = disk
        process.start()
    if name != "live":
        summary = schedules.finish(world)
        means = [round(each["mean"] or 0, 8) for each in summary["estimates"].values()]
        return [summary["decided_at"], summary["eliminated"], summary["pulls"], means]
    world.wait(40)
    names = [each.config.name for each in world.mesh.running()]
    summaries = {name: world.command(collect(experiment=name)).summary for name in names}
    return {
        name: [each["requests"], [round(gap["mean"], 8) for gap in each["gaps"].values()]]
        for name, each in summaries.items()
        if each["policy"].startswith("split")
    }


def shapes_in(disks):
    """The kinds of stored sums, and of messages that have yet to be acknowledged."""
    for name, body in (part for disk in disks for part in disk.parts.items()):
        if "/+" in name:
            yield name.partition("+")[2].split()[0]
        elif name.endswith("/progress"):
            progress = msgspec.msgpack.decode(body)
            state = msgspec.msgpack.decode(progress["learner"])
            is_masked = progress["masks"] is not None
            held = len(state.get("totals", state.get("parts", ())))
            yield str((state.get("phase"), state.get("has_reported"), min(held, 2), is_masked))
            for message in (
                each for *_, outbox in progress["channels"].values() for each in outbox
            ):
                marks = message.get("complete"), message.get("served", 0) is None
                yield str((message["type"], *marks, is_masked))


def moments():
    for name in ["live", *(str(n) for n in range(schedules.PROBLEMS) if n % 6 > 1)]:
        found = []

        def note(world, found=found):
            if all(site.is_placed for site in world.sites[:3]) and not world.hub.core.result:
                found.append(([each.disk.in_memory() for each in world.processes], world.now))
            world.after(0.13, note, world)

        if name == "live":
            mesh.eventful_mesh(note)
        else:
            note(world := world_for(name, 1_000.0))
            schedules.finish(world)
        yield from ((name, *each) for each in found)


def main(archive, every):
    """``every`` keeps also every so many moments that show nothing new."""
    collect = import_module("meshbandit._protocol").Collect  # The release's names.
    changes = import_module("meshbandit._state").Changes
    open_journal = import_module("meshbandit._storage").Journal
    seen, root = set(), Path(tempfile.mkdtemp())
    for number, (name, disks, now) in enumerate(moments()):
        if seen >= (shapes := set(shapes_in(disks))) and number % every:
            continue
        seen |= shapes
        folder = root / f"{name}-{number}"
        for process, disk in zip(world_for(name, now).processes, disks, strict=True):
            with closing(open_journal(*journal_of(folder, process))) as journal:
                journal.save(changes(disk.parts, rows=dict(disk.rows.scan(b"", b"\xff"))))
                for log, entries in disk.logs.items():
                    for entry in entries:
                        journal.save(changes(logs={log: entry}))
        expected = {"now": now, "outcome": outcome(name, disks, now, collect)}
        (folder / "expected.json").write_text(json.dumps(expected))
    print(*sorted(seen), sep="\n")
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(root, ".")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 10**9)
