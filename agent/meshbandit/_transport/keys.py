"""The join token, and the CURVE keys that come from it."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import zmq
from zmq.utils import z85

from meshbandit._base import InputError

TOKEN_VARIABLE = "MESHBANDIT_TOKEN"


@dataclass(frozen=True)
class KeyPair:
    """32 bytes each."""

    public: bytes
    secret: bytes = field(repr=False)

    @classmethod
    def of(cls, secret: bytes) -> "KeyPair":
        return cls(z85.decode(zmq.curve_public(z85.encode(secret))), secret)

    def derive(self, purpose: bytes) -> bytes:
        """32 bytes that only the holder of the secret can work out, and that do not reveal it."""
        return hashlib.blake2b(purpose, key=self.secret, digest_size=32).digest()


@lru_cache(maxsize=4)
def token_keys(token: str) -> tuple[KeyPair, KeyPair]:
    """The coordinator's key pair, and the one that all who join use. scrypt slows guessing."""
    secret = hashlib.scrypt(
        os.fsencode(token), salt=b"meshbandit join", n=2**14, r=8, p=1, dklen=64
    )
    return KeyPair.of(secret[:32]), KeyPair.of(secret[32:])


def find_token(token: str | None = None, token_file: Path | None = None) -> str:
    """The token as given, else from the file, else from the environment. There is no default."""
    if token is None and token_file is not None:
        try:
            token = token_file.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"--token-file {token_file}: {error}") from error
    token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
    if not token:
        raise InputError(
            f"no join token: give --token-file or set {TOKEN_VARIABLE}, to the same secret on every"
            " host. Make one with: openssl rand -hex 16"
        )
    return token
