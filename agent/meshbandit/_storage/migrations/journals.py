"""Takes a journal's records through each later format in turn."""

from meshbandit._storage.changes import Changes, Stored
from meshbandit._storage.migrations import agent_1, agent_2
from meshbandit._storage.migrations.coordinator import convert_coordinator
from meshbandit._storage.migrations.values import (
    Record,
    read,
    rewritten,
    with_imputed,
    with_relative_weights,
    write,
)
from meshbandit._storage.schema import resuming


def _renewed(record: Record) -> Record:
    if "fingerprint" in record:  # The agents now route around the links that were cut.
        record.pop("cuts", None)
    return with_relative_weights(with_imputed(record))


@resuming()
def convert(stored: Stored, stored_format: int, role: str, now: float) -> Changes:
    """The one transaction that turns an earlier journal's records into today's."""
    parts, changes = dict(stored.parts), Changes()
    if role == "agent":
        if stored_format == 1:
            parts = agent_1.convert(parts, changes, now)
        agent_2.convert(parts, stored, changes)
    elif role == "coordinator":
        parts = {name: write(rewritten(read(body), _renewed)) for name, body in parts.items()}
        parts = convert_coordinator(parts)
    changes.parts = parts
    changes.removed_parts = [name for name in stored.parts if name not in parts]
    return changes
