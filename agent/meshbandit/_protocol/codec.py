"""Packs and checks the messages to and from the coordinator, as [version, message]."""

from typing import Any

import msgspec

from meshbandit._base import PeerError
from meshbandit._protocol import version1
from meshbandit._protocol.commands import Answer, AnyCommand
from meshbandit._protocol.control import Directive, Refused, Status
from meshbandit._protocol.wire import MALFORMED, VERSION, check_version

Request = Status | AnyCommand
Reply = Directive | Answer

_FRAME = msgspec.msgpack.Decoder(tuple[int, msgspec.Raw])
_REQUEST, _REPLY = msgspec.msgpack.Decoder(Request), msgspec.msgpack.Decoder(Reply)


def pack_request(request: Request) -> bytes:
    """In the oldest version that can say it, since the coordinator's own is not known."""
    old = version1.from_request(request)
    return msgspec.msgpack.encode((VERSION, request) if old is None else (1, old))


def pack_reply(reply: Reply, version: int) -> bytes:
    """In the newest version that the receiver speaks."""
    version = min(version, VERSION)
    return msgspec.msgpack.encode((version, version1.from_reply(reply) if version == 1 else reply))


def pack_refusal(reason: str) -> bytes:
    """An answer to an unreadable request, in a form that every version can read."""
    return pack_reply(Refused(reason, bad_input=False), 1)


def unpack_request(data: bytes) -> Request:
    request: Request = _unpack(data, _REQUEST)
    return request


def unpack_reply(data: bytes) -> Reply:
    reply: Reply = _unpack(data, _REPLY)
    return reply


def _unpack(data: bytes, decoder: msgspec.msgpack.Decoder[Any]) -> Any:
    check_version(data)
    try:
        version, body = _FRAME.decode(data)
        newest = msgspec.msgpack.encode(version1.upgrade(body)) if version == 1 else body
        return decoder.decode(newest)
    except MALFORMED as error:
        raise PeerError(f"malformed control message: {str(error)[:200]!r}") from None
