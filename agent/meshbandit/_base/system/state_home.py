"""The user's state folder, which holds default journals and the operator's token."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from meshbandit._base import InputError
from meshbandit._base.system.disk import make_folder


def state_home() -> Path:
    """As the XDG Base Directory Specification has it, a relative XDG_STATE_HOME does not count."""
    given = Path(os.environ.get("XDG_STATE_HOME", ""))
    with suppress(RuntimeError):  # The user has no home folder, and the path stays relative.
        given = given if given.is_absolute() else Path("~/.local/state").expanduser()
    return given / "meshbandit"


def make_state_folder(
    *names: str, otherwise: str = "give --state DIR, or keep nothing with --no-state"
) -> Path:
    """A folder under the state home that can be written, and only by its owner."""
    folder = state_home().joinpath(*names)
    if not folder.is_absolute():
        raise InputError(f"this user has no home folder. Set XDG_STATE_HOME, or {otherwise}")
    try:
        make_folder(folder, 0o700)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot keep state in {folder} ({error.strerror}). Set XDG_STATE_HOME to a folder"
            f" that can be written, or {otherwise}"
        ) from error
    return folder
