"""Sets up the standard streams and the log of a meshbandit process."""

import io
import logging
import sys

from meshbandit._base.system.log import Throttle, log


class _Handler(logging.Handler):
    """Writes the log to standard error, and a warning that keeps coming only now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._throttle = Throttle()

    def emit(self, record: logging.LogRecord) -> None:
        line: str | None = self.format(record)
        if record.levelno >= logging.WARNING:
            first_line = record.getMessage().partition("\n")[0]
            line = self._throttle.line(first_line, f"{record.levelname.lower()}: {line}")
        if line is not None:
            # Looked up each time, because a progress bar replaces the stream while it shows.
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()


def prepare_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For names, in an ASCII locale.
    for logger in log, logging.getLogger("asyncio"):
        logger.handlers, logger.propagate = [_Handler()], False
    log.setLevel(logging.INFO)
