"""An agent's journal from format 2 to 3."""

from meshbandit._storage.changes import Changes, Stored
from meshbandit._storage.migrations.values import read, write


def convert(parts: dict[str, bytes], stored: Stored, changes: Changes) -> None:
    """Changes the parts in place, and adds the rows that differ to ``changes``."""
    for name in [name for name in parts if name.endswith("/progress")]:
        progress = read(parts[name])
        if progress["samples"] is not None:
            progress["samples"].append(False)  # Its shuffle goes by the seed alone.
        parts[name] = write(progress)
