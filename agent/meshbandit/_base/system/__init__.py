"""The clock, the log, syncs and the process's limits. Only code that does I/O may use them."""

from meshbandit._base.system.clock import now, time_of_day
from meshbandit._base.system.disk import (
    for_owner_only,
    make_folder,
    sync_file,
    sync_path,
    whole_file,
    write_private,
)
from meshbandit._base.system.forks import ProcessResources, not_inherited, port_not_inherited
from meshbandit._base.system.log import Throttle, log
from meshbandit._base.system.open_files import raise_open_files_limit
from meshbandit._base.system.output import prepare_output
from meshbandit._base.system.state_home import make_state_folder, state_home
from meshbandit._base.system.worker import Work, Worker

__all__ = [
    "ProcessResources",
    "Throttle",
    "Work",
    "Worker",
    "for_owner_only",
    "log",
    "make_folder",
    "make_state_folder",
    "not_inherited",
    "now",
    "port_not_inherited",
    "prepare_output",
    "raise_open_files_limit",
    "state_home",
    "sync_file",
    "sync_path",
    "time_of_day",
    "whole_file",
    "write_private",
]
