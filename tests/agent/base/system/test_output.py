"""The log of a meshbandit process."""

import subprocess
import sys

FLOOD = """
import asyncio, logging, time
from meshbandit._base.system import log, prepare_output

prepare_output()
for name in "meshbandit", "asyncio":
    for _ in range(1_000):
        logging.getLogger(name).error("%s failed", name)
log.warning("something else")
later = time.monotonic() + 60
time.monotonic = lambda: later
log.error("meshbandit failed")
"""


def test_a_repeated_line_is_written_once_and_then_counted():
    done = subprocess.run([sys.executable, "-c", FLOOD], capture_output=True, text=True)
    assert done.stderr.splitlines() == [
        "error: meshbandit failed",
        "error: asyncio failed",
        "warning: something else",
        "error: meshbandit failed (and 999 like it)",
    ]
