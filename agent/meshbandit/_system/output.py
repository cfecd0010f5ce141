"""Sets up the standard streams and the log of a meshbandit process."""

import io
import logging
import sys

from meshbandit._system.log import log


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar replaces the stream while it shows.
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")
        sys.stderr.flush()


def prepare_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For names, in an ASCII locale.
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO)
