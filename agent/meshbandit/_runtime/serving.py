"""An agent as a process of its own: one run from joining to release."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from meshbandit._base import RunError
from meshbandit._runtime.agent import Agent
from meshbandit._runtime.options import AgentOptions
from meshbandit._system import log

Companion = Callable[[Agent], Awaitable[None]]
"""Runs beside an agent from its admission to its end, such as the HTTP sidecar.

It is called again for the agent of a run that supersedes the first. One that is also an async
context manager is entered before the first joins, and left after the last has ended.
"""


async def serve(options: AgentOptions, companions: Sequence[Companion] = ()) -> None:
    """Returns when the run is complete, and raises if it ends in any other way."""
    async with AsyncExitStack() as stack:
        for companion in companions:
            if isinstance(companion, AbstractAsyncContextManager):
                await stack.enter_async_context(companion)
        await _serve_runs(options, companions)


async def _serve_runs(options: AgentOptions, companions: Sequence[Companion]) -> None:
    while True:
        async with Agent(options) as agent:
            tasks = [asyncio.create_task(_accompany(agent, each)) for each in companions]
            try:
                released = await asyncio.shield(agent.ended)
            finally:
                _retire(agent)
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        if not released.superseded:
            break
        log.warning("the run in %s has ended; joining the new one", options.state)
    if released.status != "complete":
        raise RunError(f"the run ended as {released.status}: {released.reason}")


def _retire(agent: Agent) -> None:
    """An application may go on choosing after the run. That must not explore, or fill memory."""
    with agent.lock:
        if agent.member.released is not None and agent.member.tracker is not None:
            agent.member.tracker.close()


async def _accompany(agent: Agent, companion: Companion) -> None:
    await agent.admitted.wait()
    try:
        await companion(agent)
    except Exception as error:
        agent.fail(error)
