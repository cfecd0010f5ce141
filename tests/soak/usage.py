"""What the processes use of the machine, and whether it grows."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from statistics import median

import psutil

from soak.mesh import SITES

WATCHED, SAMPLES = ("coordinator", *SITES), 400
# By how much the last quarter may exceed the second. The first is for warming up. SQLite's log
# fills and empties as it goes, so it has a ceiling instead.
SLACK = {"memory (KiB)": 2_048, "descriptors": 3, "journal (KiB)": 512}
MOST_LOG_BYTES = 8 * 2**20


class Usage:
    """Decision logs and results are meant to grow, so disk means the state folders."""

    def __init__(self, mesh):
        self._mesh, self.samples, self._largest_log = mesh, defaultdict(list), 0

    async def measure(self, seconds):
        start = time.monotonic()
        for number in range(SAMPLES):
            await asyncio.sleep(start + seconds * (number + 1) / SAMPLES - time.monotonic())
            for name in WATCHED:
                if not self._mesh.is_listening(name):
                    continue  # It is starting again.
                with suppress(FileNotFoundError):
                    for what, value in zip(SLACK, self._look_at(name), strict=True):
                        self.samples[name, what, 4 * number // SAMPLES].append(value)

    def _look_at(self, name):
        process = psutil.Process(self._mesh.processes[name].pid)
        sizes = {each.name: each.stat().st_size for each in (self._mesh.folder / name).iterdir()}
        log = sum(size for file, size in sizes.items() if file.endswith(("-wal", "-tail")))
        self._largest_log = max(self._largest_log, log)
        return (
            process.memory_info().rss // 1024,
            process.num_fds(),
            (sum(sizes.values()) - log) // 1024,
        )

    def growth(self):
        """Prints the median of each quarter, and gives what has grown."""
        found = []
        for what, slack in SLACK.items():
            print(f"{what}, by quarter")
            for name in WATCHED:
                medians = [median(self.samples[name, what, each]) for each in range(4)]
                print(f"  {name:12}", *(f"{each:9,.0f}" for each in medians))
                if medians[3] > medians[1] + slack:
                    found.append(f"{name}: {what} grew from {medians[1]:,} to {medians[3]:,}")
        print(f"The largest write-ahead log had {self._largest_log // 1024:,} KiB")
        if self._largest_log > MOST_LOG_BYTES:
            found.append("a write-ahead log grew past its limit")
        return found
