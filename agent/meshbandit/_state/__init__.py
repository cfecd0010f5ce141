"""What a journal holds, as values. Nothing here touches a disk."""

from meshbandit._state.changes import Changes, Stored, attributes, dumps, loads
from meshbandit._state.effects import Effects, Notice, carry_out
from meshbandit._state.rows import MemoryRows, Row, Rows
from meshbandit._state.schema import Schema, read_part, read_schema, resuming
from meshbandit._state.stored_dict import StoredDict

__all__ = [
    "Changes",
    "Effects",
    "MemoryRows",
    "Notice",
    "Row",
    "Rows",
    "Schema",
    "Stored",
    "StoredDict",
    "attributes",
    "carry_out",
    "dumps",
    "loads",
    "read_part",
    "read_schema",
    "resuming",
]
