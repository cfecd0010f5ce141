"""A file appears whole or not at all."""

import signal
import stat
import subprocess
import sys

import pytest
from power_cut import Disk

from meshbandit._base.system import whole_file, write_private


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_the_old_file_stays_until_the_new_one_is_whole(tmp_path, monkeypatch, has_nameless_files):
    if not has_nameless_files:
        monkeypatch.setattr("os.O_TMPFILE", 0, raising=False)  # A folder cannot be written to.
    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write("half")
        raise KeyboardInterrupt
    with whole_file(path) as file:
        file.write("Zürich\r\n")
        file.flush()
        assert path.read_text() == "old"
    assert path.read_bytes() == "Zürich\r\n".encode()
    assert list(tmp_path.iterdir()) == [path]


def test_a_secret_is_for_its_owner_and_need_not_replace_another(tmp_path):
    path = tmp_path / "token"
    for text in "first", "second":
        write_private(path, text, replaces=False)
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("first", 0o600)
    assert list(tmp_path.iterdir()) == [path]


def test_the_content_is_synced_before_it_has_its_name_and_then_the_name(tmp_path, monkeypatch):
    disk = Disk(monkeypatch)
    with whole_file(tmp_path / "quick", syncs=False) as file:
        file.write("text")
    with whole_file(tmp_path / "safe") as file:
        file.write("text")
    draft, named, folder = (path for path, _ in disk.syncs)
    assert draft.parent == folder == tmp_path and draft.name != named.name == "safe"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_kill_leaves_no_draft(tmp_path):
    program = """
import os, pathlib, sys
from meshbandit._base.system import whole_file
with whole_file(pathlib.Path(sys.argv[1])) as file:
    print("half", file=file, flush=True)
    os.kill(os.getpid(), 9)
"""
    assert subprocess.call([sys.executable, "-c", program, tmp_path / "file"]) == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == []
