"""What a journal holds, as values. Nothing here touches a disk."""

from meshbandit._state.changes import Changes, Stored, attributes, dumps, loads

__all__ = ["Changes", "Stored", "attributes", "dumps", "loads"]
