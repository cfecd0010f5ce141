"""What a journal holds, as values. Nothing here touches a disk."""

from meshbandit._state.changes import Changes, Stored, attributes, dumps, loads
from meshbandit._state.rows import MemoryRows, Row, Rows
from meshbandit._state.schema import Schema, read_schema

__all__ = [
    "Changes",
    "MemoryRows",
    "Row",
    "Rows",
    "Schema",
    "Stored",
    "attributes",
    "dumps",
    "loads",
    "read_schema",
]
