"""The longest that a choice waits for other work at its site, with an experiment at its limits."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import psutil

from benchmarks.measuring import Figure, interleaved
from benchmarks.serving import load, watched
from benchmarks.serving.processes import AGENT, Server, run_command, sidecars
from meshbandit._base import limits

_REPEATS, _MOST_MS = 3, 10
_CLEARING_SECONDS = 5  # An ended experiment's rows leave the journal bit by bit.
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


def with_a_decision_log(folder: Path) -> Iterator[Figure]:
    """The end gives the log each open period and each waiting choice."""
    command = [*_watched("crowd"), "--decision-log", "log"]
    settings = *_WINDOW, "--default-reward", 0
    with sidecars(folder, [command], settings, arms=limits.ARMS) as (server,):
        waiting = server.get("/status")["pending"]
        yield Figure("waiting choices", [waiting])
        log = Path(psutil.Process(server.process.pid).cwd()) / "log"

        def end() -> None:
            _command(server, "end", "default", "--serve", "arm-0")
            while _is_unfinished(log, waiting):
                time.sleep(1)

        yield _figure("ending it, until the log is written", [_longest(server, end)])


def _is_unfinished(log: Path, choices: int) -> bool:
    if len([*log.glob("periods/*.json")]) < watched.DAY_OF_PERIODS:
        return True
    return sum(path.read_bytes().count(b"unsettled") for path in log.glob("*.jsonl")) < choices


def with_short_periods(folder: Path) -> Iterator[Figure]:
    settings = "--reward-window", "1s", "--period", "1s", "--default-reward", 0
    with sidecars(folder, [_watched("nothing")], settings, arms=limits.ARMS) as (server,):
        before = server.get("/status")["rounds"]
        waits = [_longest(server, lambda: time.sleep(5)) for _ in range(_REPEATS)]
        counted = server.get("/status")["rounds"] - before
        yield Figure("periods counted", [counted], at_least=_REPEATS)
        yield _figure("5 s of counting periods", waits)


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
    numbers, command = count(), partial(_command, server)

    def start_and_end() -> None:
        command("start", name := f"other-{next(numbers)}", "--arm-names", "a,b")
        command("end", name, "--serve", "a")

    def pause_and_resume() -> None:
        command("pause", "default")
        command("resume", "default")

    def end() -> None:
        command("end", "default", "--serve", "arm-0")
        time.sleep(_CLEARING_SECONDS)

    actions: dict[str, Callable[[], object]] = {
        "3 s of visits, with their snapshots": lambda: time.sleep(3),
        "a scrape": lambda: server.read("/metrics"),
        "a status": lambda: server.read("/status"),
        "the status page's data": lambda: server.read("/experiments"),
    }
    if can_change:
        actions["starting and ending another experiment"] = start_and_end
    yield Figure("MiB of memory", [psutil.Process(server.process.pid).memory_info().rss / 2**20])
    found = interleaved(
        _REPEATS, {name: partial(_longest, server, each) for name, each in actions.items()}
    )
    if has_control:
        found["pausing and resuming it"] = [_longest(server, pause_and_resume)]
    if can_change:
        found["ending it"] = [_longest(server, end)]
    for name, values in found.items():
        yield _figure(name, values)


def _figure(name: str, waits: list[float]) -> Figure:
    return Figure(f"longest wait in ms of CPU, during {name}", waits, at_most=_MOST_MS)


def _longest(server: Server, action: Callable[[], object]) -> float:
    server.get("/healthz")
    action()
    time.sleep(0.1)
    return 1e3 * float(server.get("/healthz")["seconds"])


def _command(server: Server, *words: str) -> None:
    run_command("experiment", *words, "--join", server.join)
