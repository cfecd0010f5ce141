"""The clock, the log and the process's limits. Only code that does I/O may use them."""

from meshbandit._system.clock import now
from meshbandit._system.log import Throttle, log
from meshbandit._system.open_files import raise_open_files_limit
from meshbandit._system.output import prepare_output

__all__ = ["Throttle", "log", "now", "prepare_output", "raise_open_files_limit"]
