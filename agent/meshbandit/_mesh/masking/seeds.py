"""All the cryptography of masked sums: X25519 and HKDF for the seeds, and ChaCha20 for the masks.

The library is slow to load, so this module is imported only when an experiment is private.
"""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import msgpack

from meshbandit._mesh.masking.fixed_point import WORD_BYTES, Words

_KEY_BYTES = 32
_NONCE = bytes(16)  # Each key makes one stream only.


class EpochKey:
    """A site's key pair for one epoch of one experiment.

    It follows from the site's secret for that experiment, so a restart finds the same key, and
    neither it nor any seed is ever stored.
    """

    def __init__(self, secret: bytes, epoch: int) -> None:
        self._private = X25519PrivateKey.from_private_bytes(_derive(secret, "key", epoch))
        self.public = self._private.public_key().public_bytes_raw()

    def seed_with(self, public: bytes) -> bytes:
        """The seed that the holder of another key finds too. Raises ValueError for a weak key."""
        shared = self._private.exchange(X25519PublicKey.from_public_bytes(public))
        return _derive(shared, "seed", *sorted((self.public, public)))


def masks_from(seed: bytes, label: tuple[int, ...], count: int, series: int = 0) -> Words:
    """The masks of the sum with this label. Asking for more of them leaves the first unchanged."""
    purpose = f"masks {series}" if series else "masks"
    stream = Cipher(ChaCha20(_derive(seed, purpose, *label), _NONCE), None).encryptor()
    return np.frombuffer(stream.update(bytes(count * WORD_BYTES)), "<u8")


def _derive(secret: bytes, purpose: str, *context: int | bytes) -> bytes:
    info = msgpack.encode(("meshbandit masked sums", purpose, *context))
    return HKDF(SHA256(), _KEY_BYTES, salt=None, info=info).derive(secret)
