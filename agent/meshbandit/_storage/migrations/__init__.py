"""Converts what earlier releases stored. No other code knows an old format.

A migration works on plain values, and imports none of today's record types. So a type that is both
sent and stored can change freely: the change gets a few lines here, and tests/samples proves them.
"""

from meshbandit._storage.migrations.journals import convert
from meshbandit._storage.migrations.results import complete_instance, complete_summary
from meshbandit._storage.migrations.tables import allow_shrinking, convert_tables, view_as_current

__all__ = [
    "allow_shrinking",
    "complete_instance",
    "complete_summary",
    "convert",
    "convert_tables",
    "view_as_current",
]
