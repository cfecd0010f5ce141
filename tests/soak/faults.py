"""What goes wrong during the soak: kill -9, and partitions."""

import asyncio
import random
import time
from collections import Counter

from soak.mesh import SITES

SPARED = SITES[:2]  # A restart would hide a leak, so these agents are never killed.
PARTITION_SECONDS, CALM_SECONDS = (3, 25), (10, 40)


class Faults:
    def __init__(self, mesh, network, seed):
        self._mesh, self._network, self.done = mesh, network, Counter()
        self._kills, self._partitions = random.Random(seed), random.Random(f"partitions {seed}")

    async def kill(self, times, seconds):
        """At random moments. The coordinator is spared after the first fifth, to show leaks."""
        start = time.monotonic()
        for number in range(times):
            moment = start + seconds * (number + self._kills.random()) / times
            await asyncio.sleep(moment - time.monotonic())
            spared = {*SPARED, *["coordinator"] * (moment > start + seconds / 5)}
            # Most kills should meet a process at work, however slowly this machine starts one.
            may_be_starting = number % 10 == 9
            while not (
                victims := [
                    name
                    for name in sorted(self._mesh.processes.keys() - spared)
                    if may_be_starting or self._mesh.is_listening(name)
                ]
            ):
                await asyncio.sleep(0.5)
            self.kill_one(self._kills.choice(victims))

    def kill_one(self, name):
        process = self._mesh.processes[name]
        assert process.poll() is None, f"{name} has exited with {process.returncode}"
        process.kill()
        process.wait()
        self._mesh.launch(name)
        self.done[f"kills of {'the coordinator' if name == 'coordinator' else 'agents'}"] += 1

    async def partition(self, seconds):
        """Again and again, cut one to three hosts off from the rest for a while."""
        draw, end = self._partitions, time.monotonic() + seconds
        while (calm := draw.uniform(*CALM_SECONDS)) < end - time.monotonic():
            await asyncio.sleep(calm)
            self._network.cut_off(draw.sample(sorted(self._mesh.processes), draw.randint(1, 3)))
            await asyncio.sleep(draw.uniform(*PARTITION_SECONDS))
            self._network.heal()
            self.done["partitions"] += 1
