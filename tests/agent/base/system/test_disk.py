"""A file appears whole or not at all."""

import stat

import pytest
from power_cut import Disk

from meshbandit._base.system import whole_file, write_private


def test_the_old_file_stays_until_the_new_one_is_whole(tmp_path):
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
    draft, folder = (path for path, _ in disk.syncs)
    assert draft.name.startswith(".safe.") and folder == tmp_path
