"""What a journal holds, as values. Only the folder ``disk`` touches a file."""

from meshbandit._storage.changes import Changes, Stored, attributes, dumps, loads
from meshbandit._storage.effects import Effects, Notice, carry_out
from meshbandit._storage.rows import MemoryRows, Row, Rows
from meshbandit._storage.schema import Schema, read_part, read_schema, resuming
from meshbandit._storage.stored_dict import StoredDict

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
