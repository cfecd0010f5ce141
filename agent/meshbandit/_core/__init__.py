"""One site, without I/O: events go in, and what to store, send and log comes out."""

from meshbandit._core.live_status import live_status
from meshbandit._core.site_core import Record, SiteCore, read_record

__all__ = ["Record", "SiteCore", "live_status", "read_record"]
