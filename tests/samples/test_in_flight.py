"""Sums that release 0.2.0 had on their way, plain or masked, come to what they would have."""

import json
import os
import shutil
from contextlib import closing

from support import ROOT

from meshbandit._mesh.messages import Collect
from meshbandit._storage.disk import Journal
from meshbandit_coordinator._membership import Mesh
from samples import in_flight, journal_of


def test_every_moment_resumes_to_the_releases_outcome(tmp_path, monkeypatch):
    # That change would hasten a removal that is under way, so that fewer periods are discarded.
    monkeypatch.setattr(Mesh, "sign_tickets_with", lambda self, secret: None)
    archive = os.environ.get("IN_FLIGHT", ROOT / "tests/samples/2/in-flight.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    folders = sorted(tmp_path.iterdir())
    assert len(folders) > 10
    for folder in folders:
        name, disks = folder.name.partition("-")[0], []
        expected = json.loads((folder / "expected.json").read_text())
        for process in in_flight.world_for(name, expected["now"]).processes:
            with closing(Journal(*journal_of(folder, process))) as journal:
                disks.append(journal.stored.in_memory())
        outcome = in_flight.outcome(name, disks, expected["now"], Collect)
        assert outcome == expected["outcome"], folder.name
