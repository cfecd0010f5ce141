"""One site, without I/O: an event goes in, and what to store, send and log comes out."""

from meshbandit._site.core import events
from meshbandit._site.core.clock import SiteClock
from meshbandit._site.core.events import COORDINATOR, Event, Served
from meshbandit._site.core.experiment import Experiment
from meshbandit._site.core.live_status import live_status, read_status
from meshbandit._site.core.phases import Phase
from meshbandit._site.core.public_reports import STOPPED
from meshbandit._site.core.records import BACKUP_PART, SiteRecord, read_record
from meshbandit._site.core.site_core import TICK_SECONDS, SiteCore
from meshbandit._site.core.tracked import TrackedExperiment

__all__ = [
    "BACKUP_PART",
    "COORDINATOR",
    "STOPPED",
    "TICK_SECONDS",
    "Event",
    "Experiment",
    "Phase",
    "Served",
    "SiteClock",
    "SiteCore",
    "SiteRecord",
    "TrackedExperiment",
    "events",
    "live_status",
    "read_record",
    "read_status",
]
