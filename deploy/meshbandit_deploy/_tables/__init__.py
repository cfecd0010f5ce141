"""Prints tables. It loads no numpy, so that operators' commands start fast."""

from meshbandit_deploy._tables.table import show_table

__all__ = ["show_table"]
