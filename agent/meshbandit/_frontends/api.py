"""Live decisions inside an application: ``join`` for asyncio, ``join_sync`` for ordinary code."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from meshbandit._base import InputError, RunError, UnknownChoiceError, suggestion
from meshbandit._core import live_status
from meshbandit._flags import AGENT_FLAGS
from meshbandit._rewards import ChoiceTracker
from meshbandit._runtime import Agent, AgentOptions, serve
from meshbandit._system import log, now
from meshbandit._transport import KeyPair, find_token

_process = [os.getpid()]  # Kept up to date, which spares each choice a system call.
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))


@dataclass(frozen=True, slots=True)
class Choice:
    """An arm to use, and the id under which to report how it went."""

    id: str
    arm: str


class _Run:
    """What is fixed for one run. A handle swaps it whole when a new run supersedes the old."""

    def __init__(self, agent: Agent) -> None:
        core = agent.core
        assert core.experiments is not None
        self.agent, self.experiments = agent, core.experiments
        # Ids of another site or run then fail to match, in place of rewarding the wrong choice.
        run = core.experiments.mesh.run.encode()
        self.prefix = KeyPair(b"", core.record.secret).derive(b"choices" + run)[:6].hex() + "-"

    @property
    def tracker(self) -> ChoiceTracker:
        experiment = self.experiments.by_number.get(0)
        if experiment is None or experiment.tracker is None:
            raise InputError("the mesh has no experiment called default")
        return experiment.tracker

    @property
    def arms(self) -> list[str]:
        return self.experiments.by_number[0].config.arms

    def serial(self, id: str) -> int:
        is_ours = isinstance(id, str) and id.startswith(self.prefix)
        digits = id[len(self.prefix) :] if is_ours else ""
        if digits.isascii() and digits.isdigit() and len(digits) < 20:
            serial = int(digits)
            if serial < self.tracker.serial and (digits[0] != "0" or digits == "0"):
                return serial
        raise UnknownChoiceError(f"this agent made no choice with the id {id!r:.80}")


class LiveAgent:
    """One site's handle on a live run. Get it from ``join``. Its methods suit any thread."""

    def __init__(self, agent: Agent) -> None:
        self._run = _Run(agent)
        self._process = _process[0]
        self._is_closed = False

    def __repr__(self) -> str:
        status = self.status()
        fields = ", ".join(f"{key}={status[key]!r}" for key in ("site", "best_arm", "decided"))
        return f"LiveAgent({fields})"

    def choose(self) -> Choice:
        """The arm to use now. It never waits for the network."""
        run = self._own_run()
        with run.agent.lock:
            self._require_open()
            chosen = run.tracker.choose(now())
            run.agent.commit(0)
        return Choice(f"{run.prefix}{chosen.serial}", run.arms[chosen.pick.arm])

    def reward(self, id: str, value: float) -> bool:
        """Report a choice's outcome, at any time and in any order.

        With ``state`` it is stored before this returns. False means that the choice was not
        waiting, as for a repeat or a reward that came after the window. That does no harm.
        """
        try:
            if isinstance(value, str | bytes | bytearray):
                raise TypeError
            value = float(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"a reward must be a number, not {value!r:.40}") from None
        run = self._own_run()
        with run.agent.lock:
            self._require_open()
            serial = run.serial(id)
            try:
                return run.tracker.reward(serial, value)
            finally:
                run.agent.commit(0)

    def status(self) -> dict[str, Any]:
        """The leader, the intervals, the neighbours and what the mesh waits for, as JSON data."""
        run = self._own_run()
        with run.agent.lock:
            experiment = run.experiments.by_number.get(0)
            return live_status(run.agent.core, experiment, run.agent.failure, now())

    def _own_run(self) -> _Run:
        if self._process != _process[0]:  # A copy would repeat ids, and write the same journal.
            raise RunError(
                "this agent joined before the process forked. Let worker processes share one"
                " `meshbandit agent --http`"
            )
        return self._run

    def _require_open(self) -> None:
        if self._is_closed:
            raise RunError("this agent has left the run; use it inside its `with` block")


@asynccontextmanager
async def join(url: str, **options: Any) -> AsyncIterator[LiveAgent]:
    """Serve one site of the live run whose coordinator is at ``url``.

    It returns once the coordinator has admitted the site, without waiting for the other sites, and
    at once when ``state`` holds the run. After ``meshbandit stop`` it goes on serving the leader.

    The options are ``token``, and the flags of ``meshbandit agent`` that concern live choices, with
    underscores: ``site``, ``state``, ``reward_window`` and so on.
    """
    admitted: asyncio.Future[LiveAgent] = asyncio.get_running_loop().create_future()

    async def attach(agent: Agent) -> None:
        if admitted.done():
            admitted.result()._run = _Run(agent)
        else:
            admitted.set_result(LiveAgent(agent))

    serving = asyncio.create_task(serve(_agent_options(url, dict(options)), [attach], stays=True))
    try:
        either: list[asyncio.Future[Any]] = [admitted, serving]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not admitted.done():
            serving.result()
            raise RunError("the run has ended")
        serving.add_done_callback(_log_ending)
        live = admitted.result()
        try:
            yield live
        finally:
            with live._run.agent.lock:
                live._is_closed = True
    finally:
        serving.cancel()
        await asyncio.wait([serving])


@contextmanager
def join_sync(url: str, **options: Any) -> Iterator[LiveAgent]:
    """``join`` for code without asyncio. The mesh runs on a thread of its own."""
    joined: Future[LiveAgent] = Future()
    loop = asyncio.new_event_loop()

    async def hold() -> None:
        try:
            async with join(url, **options) as live:
                joined.set_result(live)
                await loop.create_future()
        except Exception as error:
            if joined.done():
                raise
            joined.set_exception(error)

    def run() -> None:
        with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    task = loop.create_task(hold())
    thread = threading.Thread(target=run, name="meshbandit", daemon=True)
    thread.start()
    try:
        yield joined.result()
    finally:
        with suppress(RuntimeError):  # The loop has closed already if joining failed.
            loop.call_soon_threadsafe(task.cancel)
        thread.join()


def _agent_options(url: str, options: dict[str, Any]) -> AgentOptions:
    offered = {name: each for name, each in AGENT_FLAGS.items() if each.in_join}
    token, flags = options.pop("token", None), {}
    if not isinstance(token, str | None):
        raise InputError("join's option token must be text")
    for name, value in options.items():
        if name not in offered:
            hint = suggestion(name, ["token", *offered])
            raise InputError(f"join has no option {name!r}; {hint}")
        if value is not None:
            flags[name] = offered[name].convert(value, f"join's option {name}")
    token = find_token(token, flags.get("token_file"))
    return AgentOptions(join=url, token=token, feed="live", **flags)


def _log_ending(serving: "asyncio.Task[None]") -> None:
    if not serving.cancelled() and (error := serving.exception()) is not None:
        log.error("this agent learns no more: %s", error)
