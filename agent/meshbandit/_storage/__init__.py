"""Keeps state on disk."""

from meshbandit._storage.group_sync import GroupSync
from meshbandit._storage.journal import Journal, JournalBusyError, Syncing

__all__ = ["GroupSync", "Journal", "JournalBusyError", "Syncing"]
