"""How the holder of a token learns the coordinator's public key, which CURVE must know in advance.

It is one question and one answer on the coordinator's port, and each proves that its sender has the
token. The question is a mark, a nonce and a proof; the answer is a mark, the key and a proof.
"""

import asyncio
import secrets
from collections.abc import Iterable
from contextlib import closing

from meshbandit._mesh.transport.addresses import Endpoint
from meshbandit._mesh.transport.keys import KeyPair

MARK = b"meshbandit\n"
ZEROMQ_MARK = b"\xff"  # The first byte that either end of a ZeroMQ connection sends (RFC 23).
_FIELD_BYTES = 32
MESSAGE_BYTES = len(MARK) + 2 * _FIELD_BYTES
REFUSAL = MARK + bytes(2 * _FIELD_BYTES)
_ANSWER_SECONDS = 5.0


class WrongTokenError(Exception):
    """A coordinator answered, and does not have the token."""


class NoIntroductionError(Exception):
    """What listens there speaks only ZeroMQ."""


async def ask_for_key(target: Endpoint, holder: KeyPair) -> bytes | None:
    """The key of the coordinator at a numeric address, or None if none answers there."""
    question = _signed(holder, b"question", secrets.token_bytes(_FIELD_BYTES))
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            reader, writer = await asyncio.open_connection(*target)
            with closing(writer):
                writer.write(question)
                answer = await reader.readexactly(1)
                if answer == ZEROMQ_MARK:
                    raise NoIntroductionError
                answer += await reader.readexactly(MESSAGE_BYTES - 1)
    except (OSError, EOFError):
        return None
    if not answer.startswith(MARK):
        return None
    if not secrets.compare_digest(answer, _signed(holder, question, _content(answer))):
        raise WrongTokenError
    return _content(answer)


def answer_to(question: bytes, holders: Iterable[KeyPair], key: bytes) -> bytes:
    """``REFUSAL`` unless the question is from one of the holders."""
    for holder in holders:
        if secrets.compare_digest(question, _signed(holder, b"question", _content(question))):
            return _signed(holder, question, key)
    return REFUSAL


def _signed(holder: KeyPair, context: bytes, content: bytes) -> bytes:
    return MARK + content + holder.derive(b"introduction" + context + content)


def _content(message: bytes) -> bytes:
    return message[len(MARK) :][:_FIELD_BYTES]
