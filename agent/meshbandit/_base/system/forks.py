"""Keeps a forked child away from the files and sockets that it inherits.

Applications fork workers after they have joined. A child that closed its copy of an SQLite
connection would delete the parent's log, and one that kept its copy of a lock would keep it held.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakSet

_stacks: WeakSet["ProcessResources"] = WeakSet()
_descriptors: set[int] = set()


class ProcessResources(ExitStack):
    """What a forked child never frees. Once ``is_inherited``, do not use or close any of it."""

    def __init__(self) -> None:
        super().__init__()
        self.is_inherited = False
        _stacks.add(self)


@contextmanager
def not_inherited(descriptor: int) -> Iterator[None]:
    """Close a descriptor when the block ends, and at once in any child that is forked before."""
    _descriptors.add(descriptor)
    try:
        yield
    finally:
        if descriptor in _descriptors:
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _in_child() -> None:
    for stack in _stacks:
        stack.is_inherited = True
        # Python closes whatever it frees, also as it exits. This reference is never given back.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(stack))
    while _descriptors:
        os.close(_descriptors.pop())


os.register_at_fork(after_in_child=_in_child)
