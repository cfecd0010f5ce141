"""The state folders of live agents that were given no --state: one for each run and site.

A folder is named by its run, so two meshes never share one. It also holds a note of how the agent
reached that run, by which a restart finds it while the coordinator is down.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from meshbandit._base import InputError, canonical
from meshbandit._base.system import make_state_folder, state_home, write_private
from meshbandit._mesh.transport import DEFAULT_PORT, parse, token_mark
from meshbandit._site.runtime.options import AgentOptions

_AGENTS, _NOTE = "agents", "joined.json"


class JoinNote(msgspec.Struct):
    """How an agent reached a run."""

    run: str
    address: str
    site: str | None
    token: str  # The ``token_mark``, and not the token itself.


class DefaultFolders:
    """Those that an agent with these options may use."""

    def __init__(self, options: AgentOptions) -> None:
        self._address = str(parse(options.join, "--join", DEFAULT_PORT))
        self._site = options.site and canonical(options.site)
        self._token = token_mark(options.token, options.token_file)

    @staticmethod
    def check() -> None:
        """Raises InputError if none could be made."""
        make_state_folder(_AGENTS)

    def noted(self) -> dict[Path, JoinNote]:
        """The folders in which this site last joined a run at this address, with any token."""
        notes = {}
        with suppress(OSError):  # Making a folder will name the cause.
            for path in sorted((state_home() / _AGENTS).glob(f"*/{_NOTE}")):
                with suppress(OSError, msgspec.DecodeError):  # The coordinator can still name it.
                    note = msgspec.json.decode(path.read_bytes(), type=JoinNote)
                    if (note.address, note.site) == (self._address, self._site):
                        notes[path.parent] = note
        return notes

    def last_run(self) -> str | None:
        """The run that these very options last joined, unless it has ended."""
        return next((each.run for each in self.noted().values() if each.token == self._token), None)

    def of(self, run: str) -> Iterator[Path]:
        """The site's folder. For an agent that names no site, folders to try until one is free."""
        if self._site is None:
            return (make_state_folder(_AGENTS, f"{run}-agent-{number}") for number in count())
        digest = hashlib.sha256(os.fsencode(self._site)).hexdigest()[:12]
        readable = re.sub("[^A-Za-z0-9]+", "-", self._site)[:40]
        return iter([make_state_folder(_AGENTS, f"{run}-{readable}-{digest}")])

    def note(self, folder: Path, run: str) -> None:
        """Have a restart find this folder, and those of earlier runs no more. They are kept."""
        note = JoinNote(run, self._address, self._site, self._token)
        try:
            write_private(folder / _NOTE, msgspec.json.encode(note).decode() + "\n")
            for other, earlier in self.noted().items():
                if earlier.run != run:
                    (other / _NOTE).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot keep state in {folder} ({error.strerror}); give --state DIR, or keep"
                " nothing with --no-state"
            ) from error

    @staticmethod
    def remove(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
