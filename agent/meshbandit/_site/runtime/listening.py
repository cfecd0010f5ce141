"""Chooses where an agent listens, and the address that its neighbours are told."""

import asyncio
from contextlib import suppress

from meshbandit._base import InputError
from meshbandit._mesh.transport import Endpoint, Listener, facing, parse, resolve
from meshbandit._site.core import SiteRecord
from meshbandit._site.runtime.options import AgentOptions


async def listen(
    listener: Listener, options: AgentOptions, coordinator: Endpoint, earlier: SiteRecord | None
) -> tuple[Endpoint, Endpoint | None]:
    """Bind, and give the address to advertise. If a route chose it, also that route's target."""
    bind = parse(options.bind, "--bind") if options.bind else None
    target = None
    if options.advertise:
        advertise = parse(options.advertise, "--advertise")
        if advertise.is_wildcard:
            raise InputError(
                f"--advertise {options.advertise}: name an address that others can dial"
            )
    elif bind is not None and not bind.is_wildcard:
        advertise = bind
    else:
        host, target = await _route(coordinator, earlier)
        advertise = Endpoint(host, 0)
    if bind is None:
        is_ipv6 = any(each.is_ipv6 for each in (await resolve(advertise))[:1])
        everywhere = "::" if is_ipv6 else "0.0.0.0"
        bind = Endpoint(advertise.host if advertise.is_loopback else everywhere, advertise.port)
    bound = None
    if bind.port == 0 and earlier is not None and earlier.contact.address is not None:
        with suppress(InputError):  # The old port lets an outbound-only neighbour find it again.
            bound = await listener.bind(bind._replace(port=parse(earlier.contact.address, "").port))
    bound = bound or await listener.bind(bind)
    return Endpoint(advertise.host, advertise.port or bound.port), target


async def _route(coordinator: Endpoint, earlier: SiteRecord | None) -> tuple[str, Endpoint]:
    """This host's address toward the coordinator or, if its name is gone, toward a neighbour."""
    contacts = [] if earlier is None else earlier.contacts.values()
    peers = [coordinator, *(parse(each.address, "") for each in contacts if each.address)]
    while True:
        for peer in peers:
            for target in await resolve(peer):
                if host := facing(target):
                    return host, target
        await asyncio.sleep(0.5)
