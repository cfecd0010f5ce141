"""Packs and checks the messages to and from the coordinator, as [version, message]."""

from typing import Annotated, Any

import msgspec

from meshbandit._base import PeerError
from meshbandit._mesh.messages.commands import Answer, AnyCommand
from meshbandit._mesh.messages.control import CurrentRun, Directive, Status, WhichRun
from meshbandit._mesh.messages.wire import MALFORMED, VERSION, check_version

Request = Status | WhichRun | AnyCommand
Reply = Directive | CurrentRun | Answer

_FRAME = msgspec.msgpack.Decoder(
    tuple[Annotated[int, msgspec.Meta(ge=VERSION, le=VERSION)], msgspec.Raw]
)
_REQUEST, _REPLY = msgspec.msgpack.Decoder(Request), msgspec.msgpack.Decoder(Reply)


def pack(message: Request | Reply) -> bytes:
    return msgspec.msgpack.encode((VERSION, message))


def unpack_request(data: bytes) -> Request:
    request: Request = _unpack(data, _REQUEST)
    return request


def unpack_reply(data: bytes) -> Reply:
    reply: Reply = _unpack(data, _REPLY)
    return reply


def _unpack(data: bytes, decoder: msgspec.msgpack.Decoder[Any]) -> Any:
    check_version(data)
    try:
        _, body = _FRAME.decode(data)
        return decoder.decode(body)
    except MALFORMED as error:
        raise PeerError(f"malformed control message: {str(error)[:200]!r}") from None
