"""Reads users' tables: of means, of logged rewards, of counts, and of the sites' weights."""

from meshbandit._inputs.tables.history import read_history
from meshbandit._inputs.tables.numbers import as_number, narrower_range
from meshbandit._inputs.tables.options import TableOptions
from meshbandit._inputs.tables.readers import read_counts, read_means, read_rewards, read_weights
from meshbandit._inputs.tables.table import RewardTable, Strata

__all__ = [
    "RewardTable",
    "Strata",
    "TableOptions",
    "as_number",
    "narrower_range",
    "read_counts",
    "read_history",
    "read_means",
    "read_rewards",
    "read_weights",
]
