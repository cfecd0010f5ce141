"""Addresses of the form tcp://HOST:PORT, with host names, IPv4 and IPv6."""

import asyncio
import re
import socket
from ipaddress import ip_address
from typing import NamedTuple

from meshbandit._base import InputError

DEFAULT_PORT = 7400

_FORM = re.compile(r"(?:tcp://)?(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+|\*))(?::([0-9]{1,5}|\*))?/?")


class Endpoint(NamedTuple):
    host: str
    port: int  # 0 leaves the choice to the system.

    def __str__(self) -> str:
        return (
            f"tcp://[{self.host}]:{self.port}" if self.is_ipv6 else f"tcp://{self.host}:{self.port}"
        )

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def is_numeric(self) -> bool:
        try:
            ip_address(self.host)
        except ValueError:
            return False
        return True

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback if self.is_numeric else self.host == "localhost"


def parse(url: str, flag: str, default_port: int = 0) -> Endpoint:
    """Read an address as a user writes it.

    >>> str(parse("[::1]", "--join", DEFAULT_PORT))
    'tcp://[::1]:7400'
    """
    match = _FORM.fullmatch(url.strip())
    if match is None or int((match[3] or "0").replace("*", "0")) > 65535:
        raise InputError(f"{flag} {url}: write it as tcp://HOST:PORT, with IPv6 in [brackets]")
    host = match[1] or match[2]
    port = default_port if match[3] is None else int(match[3].replace("*", "0"))
    return Endpoint("0.0.0.0" if host == "*" else host, port)


async def resolve(endpoint: Endpoint) -> list[Endpoint]:
    """A name's addresses, IPv4 first; none if it has none yet.

    libzmq would try only the first, and would hold up every link while it waits for DNS.
    """
    if endpoint.is_numeric:
        return [endpoint]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(*endpoint, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    endpoints = dict.fromkeys(Endpoint(str(each[4][0]), endpoint.port) for each in found)
    return sorted(endpoints, key=lambda each: each.is_ipv6)


def facing(target: Endpoint) -> str | None:
    """This host's address on the route to a numeric one. No packet is sent."""
    try:
        with socket.socket(
            socket.AF_INET6 if target.is_ipv6 else socket.AF_INET, socket.SOCK_DGRAM
        ) as probe:
            probe.connect(target)
            return str(probe.getsockname()[0])
    except OSError:
        return None
