"""Makes the answers that only read, and may take long, on a thread beside the event loop."""

import asyncio
import gc
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

import msgspec

_T = TypeVar("_T")
_SWITCH_SECONDS = 0.0001

# Only one, so that however many ask at once, choices take turns with a single reader.
_thread = ThreadPoolExecutor(1, "meshbandit reader")


async def aside(work: Callable[[], _T], lock: AbstractContextManager[object]) -> _T:
    """The work stands still while another thread holds the agent's lock.

    It would otherwise take a turn at each of that thread's system calls, and a snapshot has many.
    """

    def give_way(*event: object) -> None:
        with lock:
            pass

    def work_politely() -> _T:
        sys.settrace(give_way)
        try:
            return work()
        finally:
            sys.settrace(None)

    return await asyncio.get_running_loop().run_in_executor(_thread, work_politely)


def encoded(value: object) -> msgspec.Raw:
    """A piece of a large JSON answer. No choice is made during one call of the encoder."""
    return msgspec.Raw(msgspec.json.encode(value))


def put_choices_first() -> None:
    """For a process that is a sidecar and nothing else, once its modules are loaded.

    After each system call, the loop waits for the interpreter until the reader has had its turn,
    which is usually 5 ms. And a full collection of garbage would go through all that was imported.
    """
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
