"""Makes the answers that only read, and may take long, on a thread beside the event loop."""

import asyncio
import gc
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_SWITCH_SECONDS = 0.0001

# Only one, so that however many ask at once, choices take turns with a single reader.
_thread = ThreadPoolExecutor(1, "meshbandit reader")


async def aside(work: Callable[[], _T]) -> _T:
    return await asyncio.get_running_loop().run_in_executor(_thread, work)


def put_choices_first() -> None:
    """For a process that is a sidecar and nothing else, once its modules are loaded.

    After each system call, the loop waits for the interpreter until the reader has had its turn,
    which is usually 5 ms. And a full collection of garbage would go through all that was imported.
    """
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
