"""Reads users' tables of means and of logged rewards."""

from meshbandit._tables.csv import Row, Sheet, check_name, not_text, open_text, quoted, text_lines
from meshbandit._tables.tables import Table, read_means, read_rewards, read_weights

__all__ = [
    "Row",
    "Sheet",
    "Table",
    "check_name",
    "not_text",
    "open_text",
    "quoted",
    "read_means",
    "read_rewards",
    "read_weights",
    "text_lines",
]
