"""Starts a crashed process again inside its container.

Docker's restart policy cannot tell a crash from an exit code that reports bad input, and would
repeat both. A container's first process also cannot be killed from inside.
"""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable

from meshbandit._base import InputError, MeshbanditError, RunError
from meshbandit._base.system import log

IMAGE_USER = 10001  # Also its group. deploy/Dockerfile makes them.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
QUICK_CRASHES = 10
_QUICK_SECONDS = 10.0
_POLL_SECONDS = 0.2


def exit_code_of(work: Callable[[], int]) -> int:
    """Run it as the command line would: an error is one line and a code, a signal interrupts."""
    try:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        return work()
    except MeshbanditError as error:
        log.error("%s", error)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130


def supervise(work: Callable[[], int], should_stop: Callable[[], bool] = lambda: False) -> int:
    """The exit code of ``work``, run in a child until it ends other than by a signal.

    Requests to stop go to the child, and stay blocked afterwards, so that clearing up is finished.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, [*STOP_SIGNALS, signal.SIGCHLD])
    crashes = 0
    while True:
        started_at = time.monotonic()
        code, was_stopped = _wait(_start(work), should_stop)
        if code >= 0 or was_stopped:
            return code if code >= 0 else 128 - code
        crashes = crashes + 1 if time.monotonic() - started_at < _QUICK_SECONDS else 1
        cause = f"the process died ({signal.strsignal(-code)})"
        if crashes == QUICK_CRASHES:
            raise RunError(f"{cause} {crashes} times in quick succession; giving up")
        log.warning("%s; starting it again", cause)


def _start(work: Callable[[], int]) -> int:
    if child := os.fork():
        return child
    code = 1
    try:
        code = exit_code_of(work)
        sys.stdout.flush()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)  # Nothing may unwind into the parent's code.


def _wait(child: int, should_stop: Callable[[], bool]) -> tuple[int, bool]:
    was_stopped = False
    while True:
        received = signal.sigtimedwait([*STOP_SIGNALS, signal.SIGCHLD], _POLL_SECONDS)
        is_asked = received is not None and received.si_signo in STOP_SIGNALS
        if not was_stopped and (is_asked or should_stop()):
            was_stopped = True
            os.kill(child, signal.SIGTERM)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status), was_stopped
