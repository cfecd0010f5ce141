"""Asks the coordinator which run it has, before an agent opens any state."""

import asyncio
import secrets
from contextlib import closing

from meshbandit._base import MeshbanditError, RunError
from meshbandit._base.system import Throttle, now
from meshbandit._mesh.messages import CurrentRun, Refused, Reply, WhichRun, pack
from meshbandit._mesh.transport import DEFAULT_PORT, Pin, Uplink, new_context, parse
from meshbandit._site.runtime.options import AgentOptions

QUIET_COORDINATOR_SECONDS = 10.0
_REPEAT_SECONDS = 0.25


async def ask_for_run(
    options: AgentOptions, pin: Pin, seconds: float, backup: bytes = b""
) -> CurrentRun:
    """Raises if there is no answer in that time, for which 0 means for ever."""
    coordinator, question = parse(options.join, "--join", DEFAULT_PORT), pack(WhichRun(backup))
    answer: asyncio.Future[CurrentRun] = asyncio.get_running_loop().create_future()

    def on_event(event: Reply | MeshbanditError | None) -> None:
        if answer.done():
            return
        if event is None:
            uplink.send(question, now())
        elif isinstance(event, CurrentRun):
            answer.set_result(event)
        elif isinstance(event, Refused):
            answer.set_exception(RunError(event.reason))
        elif isinstance(event, MeshbanditError):
            answer.set_exception(event)

    route, throttle = b"q" + secrets.token_bytes(16), Throttle()
    with (
        new_context() as context,
        closing(Uplink(context, coordinator, options.credentials, route, on_event, pin)) as uplink,
    ):
        started_at = now()
        while not answer.done():
            if 0 < seconds < now() - started_at:
                raise no_coordinator(options)
            if now() - started_at > QUIET_COORDINATOR_SECONDS:
                throttle.warn("coordinator", f"waiting for the coordinator at {coordinator}")
            uplink.send(question, now())
            await asyncio.wait([answer], timeout=_REPEAT_SECONDS)
        return answer.result()


def no_coordinator(options: AgentOptions) -> RunError:
    return RunError(
        f"no answer from a coordinator at {parse(options.join, '--join', DEFAULT_PORT)} in"
        f" {options.join_timeout:g} s; check the address, or raise --join-timeout"
    )
