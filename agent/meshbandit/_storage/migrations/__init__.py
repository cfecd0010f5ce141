"""Converts what earlier releases stored. No other code knows an old format.

A migration works on plain values, and imports none of today's record types. So a type that is both
sent and stored can change freely: the change gets a few lines here, and tests/samples proves them.
"""

from meshbandit._storage.migrations.coordinator import (
    convert_coordinator,
    defaults_of_journal,
    earlier_fingerprints,
    lacks_scenario,
    with_scenario,
)
from meshbandit._storage.migrations.journals import convert
from meshbandit._storage.migrations.results import complete_instance, complete_summary
from meshbandit._storage.migrations.scenarios import convert_scenario, earlier_defaults
from meshbandit._storage.migrations.sweeps import earlier_sweep_fingerprint
from meshbandit._storage.migrations.tables import allow_shrinking, convert_tables, view_as_current

__all__ = [
    "allow_shrinking",
    "complete_instance",
    "complete_summary",
    "convert",
    "convert_coordinator",
    "convert_scenario",
    "convert_tables",
    "defaults_of_journal",
    "earlier_defaults",
    "earlier_fingerprints",
    "earlier_sweep_fingerprint",
    "lacks_scenario",
    "view_as_current",
    "with_scenario",
]
