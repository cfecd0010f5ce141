"""CURVE keys, and the two tokens that they are derived from.

Every site has the join token. Whoever may change the mesh has the operator's token, if there is
one. A token gives two key pairs: the coordinator's, and that of the token's holders. So the holder
of a token could pose as a coordinator that took its key from it. A coordinator that has an
operator's token takes its key from that one, and sites learn only the public half.
"""

import hashlib
import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.utils import z85

from meshbandit._base import InputError

TOKEN_VARIABLE = "MESHBANDIT_TOKEN"
OPERATOR_TOKEN_VARIABLE = "MESHBANDIT_OPERATOR_TOKEN"
COORDINATOR_KEY_VARIABLE = "MESHBANDIT_COORDINATOR_KEY"
KEY_PATTERN = "[0-9a-fA-F]{64}"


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


class TokenKeys(NamedTuple):
    """The two key pairs that a token gives."""

    coordinator: KeyPair
    holder: KeyPair


def token_keys(token: str) -> TokenKeys:
    """The keys of a join token."""
    return _derive_keys(token, b"meshbandit join")


def operator_keys(token: str) -> TokenKeys:
    """The keys of an operator's token."""
    return _derive_keys(token, b"meshbandit operator")


@lru_cache(maxsize=4)
def _derive_keys(token: str, salt: bytes) -> TokenKeys:
    """scrypt makes each guess at a token slow."""
    secret = hashlib.scrypt(os.fsencode(token), salt=salt, n=2**14, r=8, p=1, dklen=64)
    return TokenKeys(KeyPair.of(secret[:32]), KeyPair.of(secret[32:]))


@dataclass(frozen=True)
class Credentials:
    """What it takes to connect to the coordinator."""

    keys: KeyPair
    if_not_accepted: str  # What to tell the user about a coordinator that does not accept ``keys``.
    coordinator_key: bytes | None = None  # The one that the user has named.
    key_of_token: bytes | None = None  # That of a coordinator with only the join token.

    @classmethod
    def of_site(cls, token: str, coordinator_key: str | None = None) -> "Credentials":
        if coordinator_key is not None and not re.fullmatch(KEY_PATTERN, coordinator_key):
            raise InputError(
                "--coordinator-key must be the 64 hexadecimal digits that `meshbandit key` prints"
            )
        keys, named = token_keys(token), bytes.fromhex(coordinator_key or "") or None
        refusal = "refused the join token: it is wrong"
        return cls(keys.holder, refusal, named, keys.coordinator.public)

    @classmethod
    def of_operator(cls, token: str) -> "Credentials":
        refusal = (
            "refused the operator's token: it has another. Its log names the file to give as"
            " --operator-token-file"
        )
        return cls(operator_keys(token).holder, refusal)


def find_token(token: str | None = None, token_file: Path | None = None) -> str:
    """The join token as given, else from the file, else from the environment."""
    if token is None:
        token = _read_token(token_file, "--token-file", TOKEN_VARIABLE)
    if not token.strip():
        raise InputError(
            f"no join token: give --token-file or set {TOKEN_VARIABLE}, to the same secret on every"
            " host. Make one with: openssl rand -hex 16"
        )
    return token.strip()


def token_mark(token: str | None = None, token_file: Path | None = None) -> str:
    """Tells the join tokens of two meshes apart, and stays the same if one changes in its file."""
    if token is None and token_file is not None:
        return str(token_file.absolute())  # A link is not followed, since a change may move it.
    return token_keys(find_token(token)).holder.derive(b"mark").hex()


def find_operator_token(token_file: Path | None) -> str | None:
    """The operator's token from the file, else from the environment, if there is one."""
    token = _read_token(token_file, "--operator-token-file", OPERATOR_TOKEN_VARIABLE).strip()
    if token_file is not None and not token:
        raise InputError(f"--operator-token-file {token_file} is empty")
    return token or None


def find_coordinator_key(key: str | None) -> str | None:
    """The key to pin as given, else from the environment, if there is one."""
    return (key or os.environ.get(COORDINATOR_KEY_VARIABLE, "")).strip() or None


def _read_token(file: Path | None, flag: str, variable: str) -> str:
    try:
        return os.environ.get(variable, "") if file is None else file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{flag} {file}: {error}") from error
