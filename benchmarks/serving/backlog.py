"""``meshbandit agent``, but its sidecar begins with a whole window of waiting choices.

Its first argument is ``keys`` or ``ids``, and says whether each of those choices has a key.

Serving them for real would take as long as the window. So they are made at full speed, dated as if
they had come at the steady rate, and they then expire at that rate. It leaves a file with some
of them, for a client to reward.
"""

import asyncio
import json
import sys
from itertools import count
from pathlib import Path
from unittest.mock import patch

from meshbandit._api.command import main
from meshbandit._api.http import Sidecar
from meshbandit._api.python import LiveAgent
from meshbandit._site.runtime import Agent

PER_SECOND = 1_000
WINDOW_SECONDS = 1_100
CHOICES = 1_000_000  # At least so many are made, and wait.
BUYERS = "buyers.json"
# The oldest expire during the measurement. They are made slowly, so that they lie in many periods
# and the mesh has one to count every few seconds.
_SLOW_CHOICES, _PAUSE_SECONDS = 200 * PER_SECOND, 0.2


def key_of(number: int) -> str:
    """Keys are in no order, like real ones."""
    return f"visitor-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


class _FilledSidecar(Sidecar):
    """It answers 503 until the backlog is there."""

    has_keys = False

    async def __call__(self, agent: Agent) -> None:
        live = LiveAgent(agent)
        while live.status()["epoch"] is None:
            await asyncio.sleep(0.1)
        assert agent.core.experiments is not None
        now, tracker = agent.now, agent.core.experiments.tracked[0].tracker
        choose = tracker.choose
        numbers, began = count(), now() - WINDOW_SECONDS
        made_at, buyers = began, []
        with patch.object(tracker, "choose", lambda _, *details: choose(made_at, *details)):
            while made_at < now():
                with live.batch():
                    for _ in range(PER_SECOND):
                        number = next(numbers)
                        made_at = began + number / PER_SECOND
                        key = key_of(number) if self.has_keys else None
                        choice = live.choose(key)
                        if number > CHOICES // 2 and number % 100 == 0:
                            buyers.append({"key": key} if key else {"id": choice.id})
                await asyncio.sleep(_PAUSE_SECONDS if number < _SLOW_CHOICES else 0)
        await asyncio.to_thread(Path(BUYERS).write_text, json.dumps(buyers))
        await super().__call__(agent)


if __name__ == "__main__":
    _FilledSidecar.has_keys = sys.argv.pop(1) == "keys"
    with patch("meshbandit._api.http.Sidecar", _FilledSidecar):
        main()
