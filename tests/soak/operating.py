"""What the operator does during the soak, with no regard for the faults."""

import asyncio
import time
from collections import Counter
from itertools import count

from soak.mesh import SERVING, SITES, SPLIT

STAY_SECONDS = 30  # Of a guest site and an experiment, once both have traffic.


class Operator:
    def __init__(self, mesh, traffic):
        self._mesh, self._traffic, self.done = mesh, traffic, Counter()
        self._ended = []

    async def change(self, seconds):
        """In each round an experiment starts and ends, and a further site comes and goes."""
        end = time.monotonic() + seconds
        for number in count(1):
            if time.monotonic() + STAY_SECONDS > end:
                return
            await self._start(f"trial-{number}", SPLIT if number % 2 else ("--policy", "tally"))
            await self._add(f"guest-{number}", f"trial-{number}")
            await asyncio.sleep(STAY_SECONDS)
            await self._remove(f"guest-{number}")
            await self._end(f"trial-{number}")

    async def stop(self):
        """Ends the mesh once all its choices are in the evidence. Gives every result by name."""
        mesh, traffic = self._mesh, self._traffic
        await traffic.close(*SITES)
        for site in SITES:
            await traffic.wait_for_status(
                site, lambda status: not status["requests_here"]["waiting"]
            )
        results = {
            name: await mesh.command("collect", "--experiment", name) for name in self._ended
        }
        results["default"] = await mesh.command("stop")
        codes = {name: await mesh.exit_code(name) for name in list(mesh.processes)}
        assert set(codes.values()) == {0}, codes
        return results

    async def _start(self, name, policy):
        words = "experiment", "start", name, "--arm-names", "poor,good", *policy, *SERVING
        await self._mesh.command(*words)
        for site in SITES:  # One that was cut off follows when it can be reached.
            await self._traffic.wait_for_status(site, bool, name)
        self._traffic.experiments.add(name)

    async def _end(self, name):
        await self._traffic.close(name)
        await self._mesh.command("experiment", "end", name, "--serve", "good")
        self._ended.append(name)
        self.done["experiments that started and ended"] += 1

    async def _add(self, site, experiment):
        await self._mesh.command("site", "add", site)
        self._mesh.launch(site)
        await self._traffic.wait_for_status(site, bool, experiment)
        self._traffic.sites.add(site)

    async def _remove(self, site):
        await self._traffic.close(site)
        await self._mesh.command("site", "remove", site)
        await self._traffic.wait_for_status(site, lambda status: status["status"] == "removed")
        self._mesh.processes[site].terminate()
        assert await self._mesh.exit_code(site) == 0
        self.done["sites that came and went"] += 1
