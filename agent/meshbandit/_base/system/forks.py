"""Keeps a forked child away from the files and sockets that it inherits.

Applications fork workers after they have joined. A child that closed its copy of an SQLite
connection would delete the parent's log, and one that kept its copy of a lock would keep it held.
One that kept the agent's port would keep the next agent from it, and swallow neighbours' messages.
"""

import ctypes
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

_stacks: WeakSet["ProcessResources"] = WeakSet()
_descriptors: set[int] = set()
_ports: list[tuple[str, int]] = []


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


@contextmanager
def port_not_inherited(host: str, port: int) -> Iterator[None]:
    """A child that is forked in the block lets go of the sockets at this numeric TCP address.

    It is for ZeroMQ, whose own thread opens and closes their descriptors.
    """
    _ports.append((host, port))
    try:
        yield
    finally:
        with suppress(ValueError):  # This is the child.
            _ports.remove((host, port))


def _release_ports() -> None:
    """Each descriptor stays taken, so that nothing that still knows its number meets a new file."""
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)  # Or a look at a socket would unblock it, in the parent too.
    with Path(os.devnull).open("rb") as nothing:
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with suppress(OSError):  # It is no socket.
                if _is_at_port(descriptor):
                    os.dup2(nothing.fileno(), descriptor, inheritable=False)
    socket.setdefaulttimeout(timeout)
    _ports.clear()


def _is_at_port(descriptor: int) -> bool:
    found = socket.socket(fileno=descriptor)
    try:
        if found.type != socket.SOCK_STREAM or found.family not in (
            socket.AF_INET,
            socket.AF_INET6,
        ):
            return False
        host, port, *_ = found.getsockname()
        anywhere = "::" if found.family == socket.AF_INET6 else "0.0.0.0"
        return (host, port) in _ports or (anywhere, port) in _ports
    finally:
        found.detach()


def _in_child() -> None:
    for stack in _stacks:
        stack.is_inherited = True
        # Python closes whatever it frees, also as it exits. This reference is never given back.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(stack))
    while _descriptors:
        os.close(_descriptors.pop())
    if _ports:
        _release_ports()


os.register_at_fork(after_in_child=_in_child)
