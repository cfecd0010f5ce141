"""Live decisions inside an application: ``join`` for asyncio, ``join_sync`` for ordinary code."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from meshbandit._api.python.live_agent import JoinedRun, LiveAgent
from meshbandit._base import InputError, RunError, suggestion
from meshbandit._base.system import log
from meshbandit._config import AGENT_FLAGS
from meshbandit._mesh.transport import find_coordinator_key
from meshbandit._site.runtime import Agent, AgentOptions, serve


@asynccontextmanager
async def join(url: str, **options: Any) -> AsyncIterator[LiveAgent]:
    """Serve one site of the live run whose coordinator is at ``url``.

    It returns once the coordinator has admitted the site, without waiting for the other sites, and
    needs no coordinator to resume a run. After ``meshbandit stop`` it goes on serving the leader.

    The options are ``token``, and the flags of ``meshbandit agent`` that concern live choices, with
    underscores: ``site``, ``state``, ``reward_window`` and so on.
    """
    admitted: asyncio.Future[LiveAgent] = asyncio.get_running_loop().create_future()

    async def attach(agent: Agent) -> None:
        if admitted.done():
            admitted.result()._run = JoinedRun(agent)
        else:
            admitted.set_result(LiveAgent(agent))

    process = os.getpid()  # A child that is forked inside the block leaves it too, as it exits.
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
            if os.getpid() == process:
                with live._run.agent.lock:
                    live._is_closed = True
    finally:
        if os.getpid() == process:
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
    flags["coordinator_key"] = find_coordinator_key(flags.get("coordinator_key"))
    return AgentOptions(join=url, token=token, feed="live", **flags)


def _log_ending(serving: "asyncio.Task[None]") -> None:
    if not serving.cancelled() and (error := serving.exception()) is not None:
        log.error("this agent learns no more: %s", error)
