"""How each experiment's gaps have narrowed over time, and a rough guess at the time that is left.

This is for the status page alone. Nothing that the mesh decides rests on it.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from meshbandit._api.http.aside import aside
from meshbandit._api.http.page.words import ShownAnswer, shown_answer
from meshbandit._api.python import LiveAgent, status_of
from meshbandit._base import MeshbanditError
from meshbandit._base.system import Throttle, log
from meshbandit._results import Answer, Gap, LiveStatus, doc
from meshbandit._storage import Changes, read_schema
from meshbandit._storage.disk import Journal

_MOST_POINTS = 80
_MOST_ARMS = 8  # In a point: those closest to the leader.
_DAY_SECONDS = 86_400
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 600.0  # Between two looks at one experiment.
_IDLE_PAUSE = 10.0  # At least, after a look that found nothing new.
_MOST_GROWTH = 1_000  # A gap that would need this many times the evidence may as well be zero.


class Point(msgspec.Struct, forbid_unknown_fields=True):
    """The gaps at one time, in seconds since 1970, and the number of requests behind them."""

    time: float
    requests: int
    gaps: dict[str, Gap]


class ExperimentProgress(msgspec.Struct, frozen=True):
    """What the status page shows of an experiment, beside its status."""

    now: Annotated[float, doc("The agent's time, in seconds since 1970.")]
    gaps: Annotated[dict[str, Gap], doc("For each arm but the leader, under any policy.")]
    history: Annotated[list[Point], doc("The gaps of the closest arms, at up to 80 times.")]
    seconds_left: Annotated[float | None, doc("A rough guess, or null if there is no telling.")]
    words: ShownAnswer


def point_of(answer: Answer, now: float) -> Point:
    closest = sorted(answer.gaps().items(), key=lambda item: item[1].low)[:_MOST_ARMS]
    return Point(now, answer.requests, dict(closest))


def _point_now(live: LiveAgent, name: str) -> Point:
    experiment = status_of(live, name).experiment
    assert experiment is not None
    return point_of(experiment.answer, time.time())


def extend(points: list[Point], point: Point) -> bool:
    """Add a point if it says something new, and keep the rest spread evenly over time."""
    if points and (point.requests < points[-1].requests or point.time < points[-1].time):
        points.clear()  # The experiment began again, or the clock was set back.
    if not (point.requests and point.gaps) or (points and point.gaps == points[-1].gaps):
        return False
    points.append(point)
    if len(points) > _MOST_POINTS:
        inner = range(1, len(points) - 1)
        del points[min(inner, key=lambda index: points[index + 1].time - points[index - 1].time)]
    return True


def seconds_left(answer: Answer, points: list[Point], now: float) -> float | None:
    """When the last rival would fall, if the gaps and the last day's traffic stay as they are.

    An interval narrows with the square root of the requests. None means that there is no telling.
    """
    gaps, latest = answer.gaps(), point_of(answer, now)
    rivals = [gaps[arm] for arm in answer.candidates if arm in gaps]
    if answer.decided or not (rivals and points):
        return None
    margins = [gap.mean + answer.tolerance for gap in rivals]
    if min(margins) <= 0:
        return None
    growth = max(((gap.mean - gap.low) / m) ** 2 for gap, m in zip(rivals, margins, strict=True))
    earlier = next((each for each in points if each.time >= now - _DAY_SECONDS), points[-1])
    if growth > _MOST_GROWTH or latest.requests <= earlier.requests:
        return None
    seconds_per_request = (now - earlier.time) / (latest.requests - earlier.requests)
    return float(max(0, growth - 1) * latest.requests * seconds_per_request)


class GapHistory:
    """The points of every experiment. With a state folder they outlive a restart."""

    def __init__(self) -> None:
        self._journal: Journal | None = None
        self._points: dict[str, list[Point]] = {}
        self._next_look: dict[str, float] = {}
        self._started = time.monotonic()
        self._throttle = Throttle()

    def of(self, status: LiveStatus) -> ExperimentProgress:
        """One experiment's progress up to this instant."""
        assert status.experiment is not None
        now, points = time.time(), list(self._points.get(status.experiment.experiment, []))
        answer, words = status.experiment.answer, shown_answer(status)
        left = seconds_left(answer, points, now) if status.status == "running" else None
        extend(points, point_of(answer, now))
        return ExperimentProgress(now, answer.gaps(), points, left, words)

    async def follow(
        self, live: LiveAgent, lock: AbstractContextManager[object], state: Path | None
    ) -> None:
        """Look at each experiment now and then, more seldom as it grows older, until cancelled."""
        with ExitStack() as resources:
            if state is not None:
                self._open(state, resources)
            while True:
                for name in live.experiments():
                    if self._next_look.get(name, 0) <= time.monotonic():
                        try:
                            self._note(name, await aside(partial(_point_now, live, name), lock))
                        except Exception as error:  # It would end the agent, for a chart.
                            self._throttle.warn(None, f"no chart for {name!r}: {error!r}")
                await asyncio.sleep(_SHORTEST_PAUSE)

    def _note(self, name: str, point: Point) -> None:
        now, points = point.time, self._points.setdefault(name, [])
        has_news = extend(points, point)
        if has_news and self._journal is not None:
            with self._doing_without_disk():
                self._journal.save(Changes({name: msgspec.msgpack.encode(points)}))
        age = now - points[0].time if points else min(time.monotonic() - self._started, 600)
        pause = max(2 * age / _MOST_POINTS, 0 if has_news else _IDLE_PAUSE)
        self._next_look[name] = time.monotonic() + min(pause, _LONGEST_PAUSE)

    def _open(self, state: Path, resources: ExitStack) -> None:
        with self._doing_without_disk():
            self._journal = resources.enter_context(closing(Journal(state, "progress")))
            for name, body in self._journal.stored.parts.items():
                self._points[name] = read_schema(body, list[Point])

    @contextmanager
    def _doing_without_disk(self) -> Iterator[None]:
        """A chart is no reason to stop serving choices."""
        try:
            yield
        except MeshbanditError as error:
            log.warning("the status page's charts will not outlive a restart: %s", error)
            self._journal = None
