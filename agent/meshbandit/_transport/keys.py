"""CURVE keys, and the two tokens that they are derived from.

Every site has the join token. Whoever may change the mesh has the operator's token, if there is
one. A token gives two key pairs: the coordinator's, and that of the token's holders. So the holder
of a token could pose as a coordinator that took its key from it. A coordinator that is given an
operator's token takes its key from that one, and sites are told only the public half.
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
    """What it takes to connect to the coordinator: one's own keys, and its public key."""

    keys: KeyPair
    coordinator_key: bytes
    # What to tell the user about a coordinator that has another key, or does not accept ``keys``.
    if_other_key: str
    if_not_accepted: str

    @classmethod
    def of_site(cls, token: str, coordinator_key: str | None = None) -> "Credentials":
        """Without a pinned key, the coordinator is expected to have the token's."""
        keys, wrong_token = token_keys(token), "refused the join token: it is wrong"
        if coordinator_key is None:
            either = (
                f"{wrong_token}, or the mesh has an operator's token and needs --coordinator-key"
            )
            return cls(keys.holder, keys.coordinator.public, either, wrong_token)
        if not re.fullmatch("[0-9a-fA-F]{64}", coordinator_key):
            raise InputError(
                "--coordinator-key must be the 64 hexadecimal digits that `meshbandit key` prints"
            )
        other_key = "does not have the key in --coordinator-key; compare it with `meshbandit key`"
        return cls(keys.holder, bytes.fromhex(coordinator_key), other_key, wrong_token)

    @classmethod
    def of_operator(cls, token: str) -> "Credentials":
        keys = operator_keys(token)
        refusal = "refused the operator's token: it is wrong, or the coordinator was given none"
        return cls(keys.holder, keys.coordinator.public, refusal, refusal)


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
