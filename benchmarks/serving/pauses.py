"""The longest that a choice waits for other work at its site, with an experiment at its limits."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import psutil

from benchmarks.measuring import Figure, interleaved
from benchmarks.serving import load, watched
from benchmarks.serving.processes import AGENT, Server, run_command, sidecars
from meshbandit._base import limits

_REPEATS, _MOST_MS = 3, 10
_WINDOW = "--reward-window", "1d"
_METRICS = [word for name in watched.EVENTS for word in ("--metric", name)]
_SEGMENTS = [
    word
    for name, values in watched.ATTRIBUTES.items()
    for word in ("--segment", f"{name}={','.join(values)}")
]


def with_many_arms(folder: Path) -> Iterator[Figure]:
    settings = *_WINDOW, "--default-reward", 0
    with sidecars(folder, [_watched("arms")], settings, arms=limits.ARMS) as (server,):
        yield from _pauses(server)


def with_a_launch(folder: Path) -> Iterator[Figure]:
    settings = *_WINDOW, "--control", "arm-0", *_METRICS, *_SEGMENTS
    with sidecars(folder, [_watched("launch")], settings, arms=9) as (server,):
        yield from _pauses(server, has_control=True)


def with_events_in_transit(folder: Path) -> Iterator[Figure]:
    def strand_events(home: Server) -> None:
        request = b"/choose", {"key": "traveller"}
        while not (choice := load.ask(home.port, request))["ticket"]:
            time.sleep(0.1)
        os.kill(home.process.pid, signal.SIGSTOP)
        (folder / "draft").write_text(choice["ticket"])
        (folder / "draft").rename(Path(psutil.Process(home.process.pid).cwd()) / "ticket")

    commands, settings = [AGENT, _watched("transit")], (*_WINDOW, *_METRICS[:2])
    with sidecars(folder, commands, settings, on_first_ready=strand_events) as (_, server):
        sent = server.get("/status")["events"][watched.EVENTS[0]]["sent"]
        yield Figure("events in transit", [sent], at_least=limits.EVENTS_IN_TRANSIT)
        yield from _pauses(server, can_change=False)  # A command would wait for the other site.


def _watched(filling: str) -> list[str]:
    return [sys.executable, "-m", watched.__name__, filling]


def _pauses(
    server: Server, *, can_change: bool = True, has_control: bool = False
) -> Iterator[Figure]:
    """Each figure is of the longest wait in one repeat."""
    numbers = count()

    def longest(action: Callable[[], object]) -> Callable[[], float]:
        def measure() -> float:
            server.get("/healthz")
            action()
            time.sleep(0.1)
            return 1e3 * float(server.get("/healthz")["seconds"])

        return measure

    def command(*words: str) -> None:
        run_command("experiment", *words, "--join", server.join)

    def start_and_end() -> None:
        command("start", name := f"other-{next(numbers)}", "--arm-names", "a,b")
        command("end", name, "--serve", "a")

    def pause_and_resume() -> None:
        command("pause", "default")
        command("resume", "default")

    actions: dict[str, Callable[[], object]] = {
        "3 s of visits, with their snapshots": lambda: time.sleep(3),
        "a scrape": lambda: server.read("/metrics"),
        "a status": lambda: server.read("/status"),
        "the status page's data": lambda: server.read("/experiments"),
    }
    if can_change:
        actions["starting and ending another experiment"] = start_and_end
    yield Figure("MiB of memory", [psutil.Process(server.process.pid).memory_info().rss / 2**20])
    found = interleaved(_REPEATS, {name: longest(action) for name, action in actions.items()})
    if has_control:
        found["pausing and resuming it"] = [longest(pause_and_resume)()]
    if can_change:
        found["ending it"] = [longest(lambda: command("end", "default", "--serve", "arm-0"))()]
    for name, values in found.items():
        yield Figure(f"longest wait in ms of CPU, during {name}", values, at_most=_MOST_MS)
