"""Runs an agent and its companions from joining to release, through any change of run."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from meshbandit._base import RunError
from meshbandit._base.system import log
from meshbandit._mesh.transport import Pin
from meshbandit._site.runtime.agent import Agent
from meshbandit._site.runtime.opening import open_agent
from meshbandit._site.runtime.options import AgentOptions

Companion = Callable[[Agent], Awaitable[None]]
"""Runs beside an agent from its admission to its end, such as the HTTP sidecar.

It is called again for the agent of a run that supersedes the first. One that is also an async
context manager is entered before the first joins, and left after the last has ended.
"""


async def serve(
    options: AgentOptions, companions: Sequence[Companion] = (), *, stays: bool = False
) -> None:
    """Returns when the run is complete, and raises if it ends in any other way.

    One that ``stays`` does not return from a complete run. Until it is cancelled, it tells any
    neighbour that missed the end.
    """
    async with AsyncExitStack() as stack:
        for companion in companions:
            if isinstance(companion, AbstractAsyncContextManager):
                await stack.enter_async_context(companion)
        await _serve_runs(options, companions, stays)


async def _serve_runs(options: AgentOptions, companions: Sequence[Companion], stays: bool) -> None:
    pin, told_run = Pin(), None
    while True:
        async with open_agent(options, pin, told_run) as agent:
            tasks = [asyncio.create_task(_accompany(agent, each)) for each in companions]
            try:
                released = await asyncio.shield(agent.ended)
                if stays and released.status == "complete" and not released.superseded:
                    await asyncio.Future()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        if not released.superseded:
            break
        told_run = agent.other_run
        if told_run is None:
            log.warning("the run in %s has ended; joining the new one", agent.options.state)
        else:
            log.warning("joining the coordinator's new run, and leaving %s", agent.options.state)
    if released.status != "complete":
        raise RunError(f"the run ended as {released.status}: {released.reason}")


async def _accompany(agent: Agent, companion: Companion) -> None:
    await agent.admitted.wait()
    try:
        await companion(agent)
    except Exception as error:
        agent.fail(error)
