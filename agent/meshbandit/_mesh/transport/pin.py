"""The coordinator's key as an agent first met it, so that nobody else can take its place later."""

import re
from pathlib import Path

from meshbandit._base import InputError, RunError
from meshbandit._base.system import write_private
from meshbandit._mesh.transport.keys import KEY_PATTERN, Credentials

_FILE = "agent.pin"


class Pin:
    """Trusts the first key that it is shown, and after that only one that the user names."""

    def __init__(self) -> None:
        self.key: bytes | None = None
        self._folder: Path | None = None

    def read(self, folder: Path) -> None:
        """Take the key that a state folder has, if any."""
        path = folder / _FILE
        try:
            text = path.read_text("ascii", "replace").strip()
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        if not re.fullmatch(KEY_PATTERN, text):
            raise InputError(f"{path} is damaged; write into it the key in the coordinator's log")
        self.key = bytes.fromhex(text)

    def keep_in(self, folder: Path) -> None:
        """From now on, have that folder hold the key."""
        self._folder = folder
        if self.key is not None:
            self._write(self.key)
        else:
            (folder / _FILE).unlink(missing_ok=True)

    def erase(self) -> None:
        """The folder's run is over. This process goes on trusting the same key."""
        if self._folder is not None:
            (self._folder / _FILE).unlink(missing_ok=True)
            self._folder = None

    def take(self, key: bytes, credentials: Credentials) -> str | None:
        """Pin the key that a coordinator has shown, or say why it is not to be trusted."""
        if credentials.coordinator_key not in (None, key):
            return "does not have the key in --coordinator-key; compare it with `meshbandit key`"
        if credentials.coordinator_key is None and self.key not in (None, key):
            return (
                "does not have the key that this agent pinned when it first joined. If you have"
                " replaced the coordinator or its operator's token, start this agent with"
                " --coordinator-key and the key in the coordinator's log"
            )
        # Whoever has the token can work out a key that follows from it, so that one proves nothing.
        if key not in (self.key, credentials.key_of_token):
            self._write(key)
            self.key = key
        return None

    def _write(self, key: bytes) -> None:
        if self._folder is not None:
            try:
                write_private(self._folder / _FILE, key.hex() + "\n")
            except OSError as error:
                raise RunError(f"cannot write {self._folder / _FILE}: {error.strerror}") from error
