"""Reads users' tables: of means, of logged rewards, of counts, and of the sites' weights."""

from meshbandit._tables.numbers import as_number
from meshbandit._tables.options import TableOptions
from meshbandit._tables.readers import read_counts, read_means, read_rewards, read_weights
from meshbandit._tables.table import Strata, Table

__all__ = [
    "Strata",
    "Table",
    "TableOptions",
    "as_number",
    "read_counts",
    "read_means",
    "read_rewards",
    "read_weights",
]
