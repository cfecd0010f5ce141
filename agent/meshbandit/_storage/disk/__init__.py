"""Keeps state on disk."""

from meshbandit._storage.disk.group_sync import GroupSync
from meshbandit._storage.disk.journal import Journal, JournalBusyError, Syncing

__all__ = ["GroupSync", "Journal", "JournalBusyError", "Syncing"]
