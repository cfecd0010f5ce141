"""Sends an operator's command to the coordinator, and waits for its answer."""

import asyncio
import secrets
from contextlib import closing

from msgspec.structs import replace

from meshbandit._base import InputError, MeshbanditError, RunError
from meshbandit._base.system import log, now
from meshbandit._mesh.messages import (
    AnyCommand,
    Collected,
    Done,
    Receipt,
    Refused,
    Reply,
    Working,
    pack,
)
from meshbandit._mesh.transport import Credentials, Endpoint, Pin, Uplink, new_context

_REPEAT_SECONDS = 0.5
_QUIET_SECONDS = 5
_RECEIPT_MS = 500


async def send_command(
    hub: Endpoint, credentials: Credentials, command: AnyCommand, *, timeout_seconds: float
) -> Collected | Done:
    """Repeat a command until it is answered, also across a restart of the coordinator."""
    if not timeout_seconds > 0:
        raise InputError("--timeout must be above 0 seconds")
    command = replace(command, number=secrets.randbits(62))
    answer: asyncio.Future[Collected | Done] = asyncio.get_running_loop().create_future()
    is_accepted = False

    def on_event(event: Reply | MeshbanditError | None) -> None:
        nonlocal is_accepted
        is_accepted |= isinstance(event, Working)
        if answer.done():
            return
        if event is None:
            uplink.send(pack(command), now())
        elif isinstance(event, Collected | Done):
            answer.set_result(event)
        elif isinstance(event, Refused):
            answer.set_exception(_error_of(event))
        elif isinstance(event, MeshbanditError):
            answer.set_exception(event)

    route, started, has_warned = b"c" + secrets.token_bytes(16), now(), False
    with (
        new_context() as context,
        closing(Uplink(context, hub, lambda: credentials, route, on_event, Pin())) as uplink,
    ):
        while not answer.done():
            if (waited := now() - started) > timeout_seconds:
                raise _timeout(hub, timeout_seconds, is_accepted)
            if waited > _QUIET_SECONDS and not (is_accepted or has_warned):
                has_warned = True
                log.warning("waiting for the coordinator at %s", hub)
            uplink.send(pack(command), now())
            await asyncio.wait([answer], timeout=_REPEAT_SECONDS)
        if is_accepted:
            uplink.send(pack(Receipt(number=command.number)), now())
            uplink.close(_RECEIPT_MS)
        return answer.result()


def _error_of(refused: Refused) -> MeshbanditError:
    return (InputError if refused.bad_input else RunError)(refused.reason)


def _timeout(hub: Endpoint, seconds: float, is_accepted: bool) -> RunError:
    if is_accepted:
        return RunError(
            f"the coordinator at {hub} took the command, but had not finished after {seconds:g} s."
            " It goes on with it; repeat the command to see its answer"
        )
    return RunError(
        f"no answer from a coordinator at {hub} in {seconds:g} s; check the address, or raise"
        " --timeout. The command is safe to repeat"
    )
