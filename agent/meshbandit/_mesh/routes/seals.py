"""Encrypts a packet from end to end, so that a relay can neither read, forge nor repeat it."""

from collections import defaultdict
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_WINDOW = 1_024  # A packet that so many later ones have overtaken is dropped.
_OPENED = msgspec.msgpack.Decoder(tuple[int, int, bytes])


class Seals:
    """Two sites derive a key from their CURVE keys. AES-SIV needs no random nonce."""

    def __init__(self, secret: bytes, run: str) -> None:
        self._secret, self._run = secret, run
        self._ciphers: dict[int, tuple[bytes, AESSIV]] = {}  # By site, with its public key.
        self._sent: defaultdict[int, int] = defaultdict(int)
        # By site: its key and incarnation, the highest number, and a bit for each recent one.
        self._seen: dict[int, tuple[bytes, int, int, int]] = {}

    def seal(self, source: int, target: int, key: bytes, incarnation: int, data: bytes) -> bytes:
        self._sent[target] += 1
        numbered = msgspec.msgpack.encode((incarnation, self._sent[target], data))
        return self._cipher(target, key).encrypt(numbered, self._ends(source, target))

    def open(self, source: int, target: int, key: bytes, sealed: bytes) -> bytes | None:
        """None for a repeat, and for a packet that is not from that key's holder to this site."""
        from cryptography.exceptions import InvalidTag

        try:
            opened = self._cipher(source, key).decrypt(sealed, self._ends(source, target))
            incarnation, number, data = _OPENED.decode(opened)
        except (InvalidTag, ValueError, msgspec.DecodeError):
            return None
        return data if self._is_new(source, key, incarnation, number) else None

    def _is_new(self, site: int, key: bytes, incarnation: int, number: int) -> bool:
        known_key, known, highest, bits = self._seen.get(site, (key, incarnation, number, 0))
        if known_key != key or incarnation > known:
            known, highest, bits = incarnation, number, 0
        if number > highest:
            highest, bits = number, (bits << min(number - highest, _WINDOW)) % 2**_WINDOW
        age = highest - number
        if incarnation < known or age >= _WINDOW or bits >> age & 1:
            return False
        self._seen[site] = key, known, highest, bits | 1 << age
        return True

    def _ends(self, source: int, target: int) -> list[bytes]:
        return [msgspec.msgpack.encode((self._run, source, target))]

    def _cipher(self, site: int, key: bytes) -> "AESSIV":
        if self._ciphers.get(site, (None,))[0] != key:
            # The library is slow to load, and most agents never need it.
            from cryptography.hazmat.primitives.asymmetric import x25519
            from cryptography.hazmat.primitives.ciphers.aead import AESSIV
            from cryptography.hazmat.primitives.hashes import SHA256
            from cryptography.hazmat.primitives.kdf.hkdf import HKDF

            own = x25519.X25519PrivateKey.from_private_bytes(self._secret)
            shared = own.exchange(x25519.X25519PublicKey.from_public_bytes(key))
            derived = HKDF(SHA256(), 64, salt=None, info=b"meshbandit relayed").derive(shared)
            self._ciphers[site] = key, AESSIV(derived)
        return self._ciphers[site][1]
