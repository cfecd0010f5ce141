"""What a journal holds, as values. Nothing here touches a disk."""

from meshbandit._state.changes import Changes, Stored, attributes, dumps, loads
from meshbandit._state.rows import MemoryRows, Row, Rows

__all__ = ["Changes", "MemoryRows", "Row", "Rows", "Stored", "attributes", "dumps", "loads"]
