"""Forks the agents' parent process, so that they share all that this one has loaded."""

import os
import signal
import traceback
from contextlib import suppress

import psutil

from meshbandit_deploy._process import load_for_agents, spawn_agents

_EXIT_SECONDS = 10


class Spawner:
    """The launcher's end of that process. Make it before any thread, and before reading files."""

    def __init__(self, token: str) -> None:
        load_for_agents(token)
        self.token = token
        self.events, their_events = os.pipe()
        their_commands, self._commands = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            self._become_spawner(their_commands, their_events)
        os.close(their_commands)
        os.close(their_events)
        self._process = psutil.Process(self._pid)

    def _become_spawner(self, commands: int, events: int) -> None:
        try:
            os.setsid()  # Ctrl-C is for the launcher, which gathers the results first.
            os.dup2(commands, 0)
            os.dup2(2, 1)  # What a user's code prints must not spoil --json.
            for descriptor in commands, self._commands, self.events:
                os.close(descriptor)
            spawn_agents(events)
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)  # Nothing may unwind into the launcher's code.

    def command(self, line: bytes) -> None:
        with suppress(BrokenPipeError):  # It has died, as ``exit_code`` will show.
            os.write(self._commands, line + b"\n")

    def exit_code(self, wait_seconds: float = 0) -> int | None:
        """None while it runs."""
        with suppress(psutil.TimeoutExpired):
            return int(self._process.wait(wait_seconds) or 0)  # With SIGCHLD ignored, none is kept.
        return None

    def close(self) -> None:
        """Have it end its agents, and kill them all if it does not."""
        os.close(self.events)
        os.close(self._commands)
        if self.exit_code(_EXIT_SECONDS) != 0:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
            self._process.wait()
