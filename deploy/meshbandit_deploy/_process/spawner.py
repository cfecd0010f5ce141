"""The parent of a local run's agents: it is forked from the launcher, and forks one for each.

Forked agents share the memory of numpy and zmq and start in milliseconds. Unlike the fork server of
multiprocessing, this one takes its children with it when the launcher dies, however that happens.

Standard input has the launch, then a site's number for each agent to start, one to a line. Events
go to a pipe, which the agents share: a short line is written whole.
"""

import asyncio
import gc
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from meshbandit._api.process import measurers, serve_until_signal
from meshbandit._base import InputError, MeshbanditError, blame
from meshbandit._base.system import raise_open_files_limit
from meshbandit._mesh.masking import load_cryptography
from meshbandit._mesh.transport import token_keys
from meshbandit._policies import built_in
from meshbandit._site.runtime import Agent, AgentOptions
from meshbandit_coordinator._settings import MeshSettings

_PROGRESS_SECONDS = 0.5
_GRACE_SECONDS = 2.0


class Launch(msgspec.Struct):
    join: str
    token: str
    sites: list[str]
    settings: MeshSettings
    is_private: bool
    policy: str | None
    folder: str


class Event(msgspec.Struct, omit_defaults=True):
    site: int
    slot: int | None = None
    error: str | None = None
    bad_input: bool = False
    exit_code: int | None = None  # Negative for a signal.


def load_for_agents(token: str) -> None:
    """Load what is otherwise loaded on first use, or every process would have its own copy."""
    import numpy.random  # noqa: F401

    built_in()
    token_keys(token)


def spawn_agents(events: int) -> None:
    """Serve standard input until it ends."""
    raise_open_files_limit()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    children: dict[int, int] = {}
    launch, unread = None, b""
    try:
        while True:
            ready, _, _ = select.select([0, woken], [], [])
            if woken in ready:
                os.read(woken, 4_096)
                for site, code in _reap(children):
                    _tell(events, Event(site, exit_code=code))
            if 0 in ready:
                if not (data := os.read(0, 2**16)):
                    return
                *lines, unread = (unread + data).split(b"\n")
                for line in lines:
                    if launch is None:
                        launch = _prepare(line)
                    elif pid := os.fork():
                        children[pid] = int(line)
                    else:
                        os._exit(_be_agent(launch, int(line), events))
    finally:
        _end(children)


def _prepare(line: bytes) -> Launch:
    launch = msgspec.json.decode(line, type=Launch)
    if launch.is_private:
        load_cryptography()
    gc.freeze()  # A collection would write to every object, and so copy the shared pages.
    return launch


def _be_agent(launch: Launch, site: int, events: int) -> int:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    settings = launch.settings

    async def tell_progress(agent: Agent) -> None:
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS * (1 + len(launch.sites) // 64))
            if (host := agent.core.first_host) is not None:
                _tell(events, Event(site, slot=host.pull_counter.slot))

    try:
        companions = measurers(settings)
        if not companions:  # A user's measurement may want every core.
            _share_cores(site, len(launch.sites))
        options = AgentOptions(
            join=launch.join,
            token=launch.token,
            feed="measured" if companions else "coordinator",
            site=launch.sites[site],
            state=Path(settings.state) / f"agent-{site}" if settings.state else "",
            durable=settings.durable,
            policy=launch.policy,
            out=Path(launch.folder) / "trace",
        )
        serve_until_signal(options, [*companions, tell_progress])
    except BaseException as error:  # Nothing may unwind into the parent's loop.
        if isinstance(error, Exception):
            text = str(error if isinstance(error, MeshbanditError) else blame(error))
            _tell(events, Event(site, error=text[:600], bad_input=isinstance(error, InputError)))
        return 1 if isinstance(error, Exception) else 130
    finally:
        with suppress(OSError):
            sys.stdout.flush()
    return 0


def _share_cores(site: int, sites: int) -> None:
    """Where agents far outnumber cores, keep this one and its ZeroMQ thread on a single core.

    A message is then handed over without waking another core. As a batch job, the agent also
    queues all of a round's messages before that thread takes its turn.
    """
    if sys.platform == "linux" and sites >= 4 * len(cores := sorted(os.sched_getaffinity(0))):
        with suppress(OSError):  # musl and some sandboxes lack these, and it is only about speed.
            os.sched_setaffinity(0, {cores[site * len(cores) // sites]})
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _tell(events: int, event: Event) -> None:
    with suppress(BrokenPipeError):
        os.write(events, msgspec.json.encode(event) + b"\n")


def _reap(children: dict[int, int]) -> list[tuple[int, int]]:
    ended = []
    while children and (waited := os.waitpid(-1, os.WNOHANG))[0]:
        ended.append((children.pop(waited[0]), os.waitstatus_to_exitcode(waited[1])))
    return ended


def _end(children: dict[int, int]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in children:
            os.kill(pid, number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while children and time.monotonic() < deadline:
            if not _reap(children):
                time.sleep(0.005)
