"""The copy of the coordinator's journal that every agent of a live mesh keeps for it.

It is sealed because it has other sites' identities and counts, and no site may forge it.
"""

import hashlib
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from meshbandit._storage import Stored
from meshbandit_coordinator._membership.mesh import Mesh
from meshbandit_coordinator._membership.records import AgentRecord, Records

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV


class Backups:
    """Only a holder of the coordinator's secret key can read or make one."""

    def __init__(self, secret: bytes) -> None:
        self._key = hashlib.blake2b(secret, person=b"journal backup").digest()

    def secret_for(self, run: str) -> bytes:
        """One that says nothing of the coordinator's own."""
        return hashlib.blake2b(
            run.encode(), key=self._key, person=b"tickets", digest_size=32
        ).digest()

    def seal(self, mesh: Mesh, agents: Iterable[AgentRecord]) -> bytes:
        """It leaves out the reports that the sites can give again."""
        present, experiments = set(mesh.present()), mesh.experiments.values()
        reports = {
            each.config.number: {
                site: report
                for site, report in each.reports.items()
                if site not in present or each.config.state == "ended"
            }
            for each in experiments
        }
        record = replace(mesh.record, folder="", followed_revision=mesh.record.revision)
        copy = Records(record, [*agents], [each.record for each in experiments], reports)
        copy.save_all()
        parts = msgspec.msgpack.encode(copy.changes().parts, order="sorted")
        return self._cipher().encrypt(zlib.compress(parts), None)

    def open(self, sealed: bytes) -> Stored | None:
        """None if it was made under another key, or not at all."""
        from cryptography.exceptions import InvalidTag

        try:
            parts = zlib.decompress(self._cipher().decrypt(sealed, None))
        except (InvalidTag, ValueError):
            return None
        return Stored(msgspec.msgpack.decode(parts))

    def _cipher(self) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV  # It is slow to load.

        return AESSIV(self._key)
