"""Takes a journal's records through each later format in turn."""

from meshbandit._storage.changes import Changes, Stored
from meshbandit._storage.migrations import agent_1, agent_2, agent_2_clock, agent_2_metrics
from meshbandit._storage.migrations.coordinator import convert_coordinator
from meshbandit._storage.schema import resuming


@resuming()
def convert(stored: Stored, stored_format: int, role: str, now: float) -> Changes:
    """The one transaction that turns an earlier journal's records into today's."""
    parts, changes = dict(stored.parts), Changes()
    if role == "agent":
        if stored_format == 1:
            parts = agent_1.convert(parts, changes, now)
        agent_2.convert(parts, stored, changes)
        agent_2_clock.convert(parts, stored, changes, now)
        agent_2_metrics.convert(parts, changes)
    elif role == "coordinator":
        parts = convert_coordinator(parts)
    changes.parts = parts
    changes.removed_parts = [name for name in stored.parts if name not in parts]
    return changes
