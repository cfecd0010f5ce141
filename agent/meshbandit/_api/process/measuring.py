"""Measures arms at a site by calling the user's function or command, as plans ask for them."""

import asyncio
import inspect
import os
import shlex
import shutil
import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from time import monotonic
from typing import Any

from meshbandit._base import InputError, RunError, blame
from meshbandit._base.system import Throttle
from meshbandit._mesh.messages import RewardCounts
from meshbandit._mesh.transport import OPERATOR_TOKEN_VARIABLE, TOKEN_VARIABLE
from meshbandit._serving import ChoiceTracker, Chosen
from meshbandit._site.plugins import load
from meshbandit._site.runtime import Agent

_TAIL_BYTES = 4_096
_DRAIN_SECONDS = 1.0
_FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS = 0.1, 5.0


class Measurer:
    """A companion for an agent. Making one checks that the function or program exists."""

    def __init__(
        self,
        function: str | None,
        command: str | None,
        timeout_seconds: float,
        retries: int,
        skips_failing_arms: bool = False,
    ) -> None:
        if function is not None and command is not None:
            raise InputError("give --pull or --exec, not both")
        self._label = f"--pull {function}" if command is None else f"--exec {command}"
        self._call = (
            _caller(load(function or "", "--pull")) if command is None else _runner(command)
        )
        self._timeout_seconds, self._retries = timeout_seconds, retries
        self._skips_failing_arms = skips_failing_arms
        self._skipped: set[int] = set()  # The arms that are no longer measured.
        self._measured = self._seconds_spent = 0.0  # Totals of the measurements that succeeded.
        self._throttle = Throttle()

    async def __call__(self, agent: Agent) -> None:
        assert agent.core.experiments is not None
        experiment = agent.core.experiments.tracked[0]
        tracker = experiment.tracker
        wanted = asyncio.Event()
        agent.on_progress = wanted.set
        tracker.give_up()  # What a crash cut short is measured again.
        self._skipped = _never_measured(tracker.counts)
        while True:
            host = experiment.host
            if host is None or not experiment.is_active or not tracker.sampler.wants_measurement:
                wanted.clear()
                await wanted.wait()
                continue
            config = experiment.config
            chosen = tracker.choose(agent.now())
            site = host.mesh.sites[host.assignment.site]
            try:
                await self._measure(tracker, chosen, (site, config.arms[chosen.pick.arm]))
            finally:
                agent.commit(0)
            await asyncio.sleep(0)  # A coroutine that never waits must not starve the links.

    def _cost_of_timeout(self) -> float:
        """A timeout has no value. As a cost, it is at least what so many seconds usually cost."""
        return self._timeout_seconds * self._measured / max(self._seconds_spent, 1e-9)

    async def _measure(
        self, tracker: ChoiceTracker, chosen: Chosen, names: tuple[str, str]
    ) -> None:
        serial, arm = chosen.serial, chosen.pick.arm
        if self._skips_failing_arms and arm in self._skipped:
            tracker.abandon(serial)
            return
        for attempt in range(self._retries + 1):
            try:
                began = monotonic()
                async with asyncio.timeout(self._timeout_seconds):
                    value = await self._call(*names)
                tracker.reward(serial, value)
                self._measured += value
                self._seconds_spent += monotonic() - began
                return
            except InputError as error:  # Out of range, which the tracker has counted.
                cause = f"{error}; widen --range, or leave out --no-clip"
            except RunError as error:
                tracker.count_failure(chosen)
                cause = str(error)
            except TimeoutError:
                tracker.count_failure(chosen, timed_out=True, at_least=self._cost_of_timeout())
                cause = f"no result within {self._timeout_seconds:g} s"
            if attempt < self._retries:
                self._throttle.warn(None, f"{names[0]}: trying arm {names[1]} again after: {cause}")
                await asyncio.sleep(min(_FIRST_PAUSE_SECONDS * 2**attempt, _LAST_PAUSE_SECONDS))
        times = f"{self._retries + 1} times" if self._retries else "once"
        failure = f"{self._label} failed {times} for arm {names[1]}: {cause}"
        if not self._skips_failing_arms:
            raise RunError(f"{failure}. To go on without such an arm, use --skip-failing-arms")
        tracker.abandon(serial)
        self._skipped = _never_measured(tracker.counts)
        if len(self._skipped) == tracker.sampler.arms:
            raise RunError(f"no arm can be measured. {failure}")
        self._throttle.warn(arm, f"{names[0]}: {failure}")


def _never_measured(counts: RewardCounts) -> set[int]:
    """The arms that have used up their retries, and have not given one reward."""
    return {arm for arm, count in enumerate(counts.abandoned) if count and not counts.rewarded[arm]}


def _caller(function: Callable[[str, str], Any]) -> Callable[[str, str], Awaitable[float]]:
    def on_thread(result: "Future[Any]", site: str, arm: str) -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(function(site, arm))
            except BaseException as error:  # Even an exit is only this measurement's failure.
                result.set_exception(_failure(error))

    async def call(site: str, arm: str) -> float:
        # A daemon thread and not a pool's: a call that hangs cannot be ended, only left behind.
        result: Future[Any] = Future()
        threading.Thread(target=on_thread, args=(result, site, arm), daemon=True).start()
        value = await asyncio.wrap_future(result)
        try:
            value = await value if inspect.isawaitable(value) else value
            if hasattr(value, "__float__"):
                return float(value)
        except (Exception, SystemExit) as error:
            raise _failure(error) from error
        raise RunError(f"it returned {value!r:.60}, not a number")

    return call


def _failure(error: BaseException) -> RunError:
    return blame(error) if isinstance(error, Exception) else RunError(f"it raised {error!r:.60}")


def _runner(command: str) -> Callable[[str, str], Awaitable[float]]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"--exec {command}: {error}") from None
    if not words or shutil.which(words[0]) is None:
        raise InputError(f"--exec {command}: there is no such program, or it may not be run")
    tokens = (TOKEN_VARIABLE, OPERATOR_TOKEN_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in tokens}

    async def call(site: str, arm: str) -> float:
        try:
            transport, child = await asyncio.get_running_loop().subprocess_exec(
                _Child,
                *words,
                env={**environment, "MESHBANDIT_SITE": site, "MESHBANDIT_ARM": arm},
                stdin=asyncio.subprocess.DEVNULL,
                process_group=0,
            )
        except (OSError, ValueError) as error:
            raise RunError(f"it could not be started: {error}") from None
        try:
            await asyncio.wait([child.exited])
        finally:
            # Also after a success: what it left in the background would load the next measurement.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            with closing(transport):  # One that left the group may hold the pipes open for ever.
                await asyncio.wait([child.drained], timeout=_DRAIN_SECONDS)
        return child.reward(transport.get_returncode() or 0)

    return call


class _Child(asyncio.SubprocessProtocol):
    """Keeps the end of a command's output. ``Process.wait`` would wait for its children too."""

    def __init__(self) -> None:
        self.exited: asyncio.Future[None] = asyncio.Future()
        self.drained: asyncio.Future[None] = asyncio.Future()
        self._tails = {1: b"", 2: b""}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._tails[fd] = (self._tails[fd] + data)[-_TAIL_BYTES:]

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def reward(self, code: int) -> float:
        output, errors = (
            tail.decode(errors="replace").strip().rpartition("\n")[2]
            for tail in self._tails.values()
        )
        if code:
            ending = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
            raise RunError(f"it {ending}" + (f": {errors!r:.200}" if errors else ""))
        try:
            return float(output)
        except ValueError:
            raise RunError(f"its last line, {output!r:.60}, is not a number") from None
