"""The client side of ``meshbandit collect`` and ``meshbandit stop``."""

import asyncio
import secrets
from contextlib import closing

from meshbandit._base import InputError, MeshbanditError, RunError
from meshbandit._protocol import Collected, Command, Directive, Refused
from meshbandit._system import now
from meshbandit._transport import Endpoint, Uplink, new_context


async def send_command(
    hub: Endpoint, token: str, *, stop: bool, timeout_seconds: float
) -> Collected:
    """Have the coordinator write its results, and return them."""
    if not timeout_seconds > 0:
        raise InputError("--timeout must be above 0 seconds")
    command = Command(secrets.randbits(62), stop)
    reply: asyncio.Future[Collected] = asyncio.get_running_loop().create_future()

    def on_event(event: Directive | MeshbanditError | None) -> None:
        if event is None:
            uplink.send(command, now())
        elif not reply.done() and isinstance(event, Collected):
            reply.set_result(event)
        elif not reply.done() and isinstance(event, Refused | MeshbanditError):
            reply.set_exception(RunError(event.reason) if isinstance(event, Refused) else event)

    route, deadline = b"c" + secrets.token_bytes(16), now() + timeout_seconds
    with new_context() as context, closing(Uplink(context, hub, token, route, on_event)) as uplink:
        while not reply.done():
            if now() > deadline:
                raise RunError(
                    f"no answer from a coordinator at {hub} in {timeout_seconds:g} s. One that"
                    " waits for absent sites takes some seconds, and then still obeys; raise"
                    " --timeout to see its answer"
                )
            uplink.send(command, now())
            await asyncio.wait([reply], timeout=0.5)
        return reply.result()
