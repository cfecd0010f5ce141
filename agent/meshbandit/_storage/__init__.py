"""Keeps state on disk."""

from meshbandit._storage.journal import Journal, JournalBusyError

__all__ = ["Journal", "JournalBusyError"]
