"""Puts files, and the names of files, where a power cut cannot undo them."""

import fcntl
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

_OPEN_FILES = Path("/proc/self/fd")


def sync_file(descriptor: int) -> None:
    """Wait until the disk has all that was written to an open file, through any descriptor."""
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # A plain fsync stops at the disk's cache.
    else:
        os.fsync(descriptor)


def sync_path(path: Path) -> None:
    """For a file, its content. For a folder, the names in it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Make a folder and any missing parents, all with this mode, and sync their names."""
    if not folder.is_dir():
        make_folder(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync_path(folder.parent)


@contextmanager
def whole_file(
    path: Path, *, mode: int = 0o666, replaces: bool = True, syncs: bool = True
) -> Iterator[TextIO]:
    """Write a UTF-8 file that appears whole when the block ends, or not at all.

    Unless it ``replaces``, a file that is there already stays as it is. Unless it ``syncs``, it is
    safe from a crash of this process, but not from a power cut.
    """
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        descriptor = _open_draft(draft, mode)
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            if syncs:
                sync_file(descriptor)
            if not draft.exists():
                # Without a ``src_dir_fd``, which is not used, Python would link the link itself.
                os.link(f"{_OPEN_FILES}/{descriptor}", draft, src_dir_fd=descriptor)
            with suppress(FileExistsError):
                (os.replace if replaces else os.link)(draft, path)
            if syncs:
                sync_file(descriptor)  # Its count of names has changed.
    finally:
        draft.unlink(missing_ok=True)
    if syncs:
        sync_path(path.parent)


def _open_draft(draft: Path, mode: int) -> int:
    """Where the file system allows it, a draft has no name yet, so a kill leaves nothing."""
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.open(draft.parent, os.O_WRONLY | os.O_TMPFILE, mode)
    return os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)


def write_private(path: Path, text: str, *, replaces: bool = True) -> None:
    """Write a ``whole_file`` that only its owner may read."""
    with whole_file(path, mode=0o600, replaces=replaces) as file:
        file.write(text)


def for_owner_only(path: str, flags: int) -> int:
    """An ``opener`` for files that hold secrets or visitors' keys."""
    return os.open(path, flags, 0o600)
