"""Starts the agents' parent process first, so that it loads while this one reads the files."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meshbandit_coordinator._scenario import Problem
    from meshbandit_deploy._hosting import WrittenSummary

_EXIT_SECONDS = 10


def run_locally(load: Callable[[], "Problem"], *, report: bool) -> "WrittenSummary":
    with _spawner() as (process, events):
        from meshbandit_deploy._local.run import run_with_spawner

        return run_with_spawner(load(), process, events, report=report)


@contextmanager
def _spawner() -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    events, their_end = os.pipe()
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "meshbandit_deploy._process", str(their_end)],
        stdin=subprocess.PIPE,
        stdout=sys.__stderr__,  # What a user's code prints must not spoil --json.
        pass_fds=[their_end],
        start_new_session=True,  # Ctrl-C is for this process, which gathers the results first.
    )
    os.close(their_end)
    try:
        yield process, events
    finally:
        os.close(events)
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_EXIT_SECONDS)
        if process.returncode != 0:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
