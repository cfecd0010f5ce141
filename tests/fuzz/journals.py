"""The contents of agents' and coordinators' journals, in every format: snapshots, logs and rows.

Checksums stop accidental damage before it gets this far. Whatever passes them must either start
or be refused with an error that is meant for a person.
"""

import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from shutil import unpack_archive

import samples
from faults.world import HUB
from support import ROOT

from fuzz.scenes import chosen, moments, mutate, numbered, start_agent, start_coordinator
from meshbandit._base import MeshbanditError
from meshbandit._site.core import events
from meshbandit._storage.disk import Journal

__all__ = ["mutate", "run", "seeds"]

_EVERY = 12  # Of the recorded moments, whose journals are much alike.


def _journals():
    for at_coordinator in (False, True):
        for moment in moments(at_coordinator=at_coordinator)[::_EVERY]:
            yield moment.process, moment.arrival.disk
    for archive in sorted(ROOT.glob("tests/samples/*/journals.zip")):
        with tempfile.TemporaryDirectory() as folder:
            unpack_archive(archive, folder)
            for name in samples.RUNS:
                mesh = samples.world_of(name)
                mesh.sites[1].key = bytes(32)
                for process in (mesh.sites[1], mesh.hub):
                    place = samples.journal_of(Path(folder, name), process)
                    with closing(Journal(*place)) as journal:
                        yield process, journal.stored.in_memory()


@cache
def entries():
    """Each is a process, its journal, and the place and bytes of one entry in that."""
    found = []
    for process, disk in _journals():
        places = [(("part", name), body) for name, body in disk.parts.items()]
        places += [(("log", number), log[-1]) for number, log in disk.logs.items()]
        places += [(("row", key), body) for key, body in disk.rows.scan(b"", b"\xff" * 8)[:2]]
        found += [(process, disk, place, body) for place, body in places]
    return found


def seeds():
    return [numbered(number, body) for number, (*_, body) in enumerate(entries())]


def run(data):
    (process, disk, (kind, key), _), body = chosen(data, entries())
    disk, now = disk.in_memory(), process.world.now + 10
    if kind == "part":
        disk.parts[key] = body
    elif kind == "row":
        disk.rows.put(key, body)
    else:
        disk.logs[key][-1] = body
    try:
        if process.number == HUB:
            start_coordinator(process, disk, now).handle([], now)
        else:
            start_agent(process, disk, now).handle(events.Ticked(), now)
    except MeshbanditError:
        return "refused"
    return "accepted"
