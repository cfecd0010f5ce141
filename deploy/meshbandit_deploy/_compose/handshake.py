"""What the containers of a Compose project tell each other through the volume that they share.

Agents start first, and must leave even if the coordinator fails before it has opened a socket. So
it posts notices to a file. They count only while it holds that file's lock, which no crash or
earlier run can leave behind.
"""

import fcntl
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from meshbandit._base import RunError
from meshbandit._base.system import whole_file

_POLL_SECONDS = 0.05
_COORDINATOR_SECONDS = 300
_SIGN_OFF_SECONDS = 20


@dataclass(frozen=True)
class Announcement:
    """What the coordinator tells the other containers."""

    state: str = ""  # The folder of this run's journals, once there is a run to join.
    durable: bool = False
    is_spent: bool = False  # The result is written, so the journals can go.
    is_over: bool = False  # The coordinator is leaving.


class ComposeHandshake:
    """The shared volume: the token, the coordinator's notices, and who has signed off."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.agents = 0  # How many the coordinator waits for when it leaves.
        self._notices, self._token = folder / "notices", folder / "token"
        self._signatures = folder / "left"

    @contextmanager
    def opened(self) -> Iterator["ComposeHandshake"]:
        """The coordinator's side. At the end it sends the agents home, and sees them off."""
        shutil.rmtree(self._signatures, ignore_errors=True)
        self.share(self._signatures)
        if not self._token.exists():
            os.close(self._publish(self._token, secrets.token_hex(16)))
        lock = self._publish(self._notices, "{}\n")
        try:
            yield self
        finally:
            last = self.notice() or Announcement()
            self.post(replace(last, is_over=True))
            deadline = time.monotonic() + _SIGN_OFF_SECONDS
            expected = self.agents + bool(last.state)  # A run that started has its watcher too.
            while self.agents and len(list(self._signatures.iterdir())) < expected:
                if time.monotonic() > deadline:
                    break
                time.sleep(_POLL_SECONDS)
            if last.is_spent:
                shutil.rmtree(last.state, ignore_errors=True)
            os.close(lock)

    @staticmethod
    def share(folder: Path) -> None:
        """Make a folder for the agents, who have the coordinator's group but are another user."""
        if not folder.is_dir():
            folder.mkdir()
            folder.chmod(0o2770)

    @staticmethod
    def _publish(path: Path, text: str) -> int:
        """The file appears whole, and locked for as long as the descriptor is open."""
        with whole_file(path, mode=0o640) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(text)
            return os.dup(file.fileno())

    def token(self) -> str:
        return self._token.read_text()

    def post(self, notice: Announcement) -> None:
        with self._notices.open("a") as file:
            file.write(json.dumps(asdict(notice)) + "\n")

    def notice(self) -> Announcement | None:
        """The latest one, or None if no coordinator is there."""
        try:
            with self._notices.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    *_, last, _unfinished = file.read().split("\n")
                    return Announcement(**json.loads(last))
        except FileNotFoundError:
            pass
        return None

    def is_over(self) -> bool:
        notice = self.notice()
        return notice is not None and notice.is_over

    def wait_for_notice(self, patience_seconds: float = _COORDINATOR_SECONDS) -> Announcement:
        """Until there is a run or will be none. A coordinator that is there may take its time."""
        seen_at = time.monotonic()
        while True:
            notice = self.notice()
            if notice is not None and (notice.state or notice.is_over):
                return notice
            if notice is not None:
                seen_at = time.monotonic()
            elif time.monotonic() - seen_at > patience_seconds:
                raise RunError(f"no coordinator has started in {patience_seconds:g} s")
            time.sleep(_POLL_SECONDS)

    def wait_for_end(self) -> None:
        """Until the coordinator leaves or is gone."""
        while (notice := self.notice()) is not None and not notice.is_over:
            time.sleep(_POLL_SECONDS)

    def sign_off(self, name: str) -> None:
        if self._signatures.is_dir():
            (self._signatures / name).touch()
