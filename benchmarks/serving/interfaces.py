"""Each of an application's calls through each interface, at a usual size and at ten times that."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from openfeature.track import TrackingEventDetails

from benchmarks.serving.processes import AGENT, TOKEN, Server, run_command, sidecars
from meshbandit import Client, LiveAgent, join_sync
from meshbandit.openfeature import Provider

_VISITORS, _REPEATS = 150, 5


class _Size(NamedTuple):
    """Of a mesh. A visitor is in all of its experiments, and every metric is fed by purchases."""

    arms: int = 3
    metrics: int = 1
    covariates: int = 1
    segments: int = 2
    experiments: int = 1
    events: int = 1  # Of each visitor.

    def flags(self) -> list[str]:
        return [
            *("--control", "arm-0"),
            *(f"--metric=m{each}[event=purchase,range=0:1000]" for each in range(self.metrics)),
            *("--covariates", ",".join(f"c{each}" for each in range(self.covariates))),
            *("--segment", "city=" + ",".join(f"s{each}" for each in range(self.segments))),
        ]


_SIZES = {
    "usual": _Size(),
    "30 arms": _Size(arms=30),
    "10 metrics": _Size(metrics=10),
    "8 covariates": _Size(covariates=8),
    "20 segments": _Size(segments=20),
    "10 experiments": _Size(experiments=10),
    "10 events a visitor": _Size(events=10),
}


class _Interface(NamedTuple):
    """``choose`` takes an experiment, key, context and ticket, and gives the new ticket."""

    choose: Callable[[str, str, dict[str, Any], str | None], Any]
    track: Callable[[str, str, str | None], object]  # A key, the event's id and a ticket.


def every_interface(folder: Path) -> Iterator[str]:
    """The CPU of the application and its agent together, with the default journal."""
    for name, size in _SIZES.items():
        with _mesh(folder, size) as (server, agent, interfaces):
            visits = _Visits(size, server)
            found: dict[str, list[dict[str, float]]] = {each: [] for each in interfaces}
            for _ in range(_REPEATS):
                for each, interface in interfaces.items():
                    found[each].append(visits.costs(interface, is_served=each != "Python"))
            expected = _REPEATS * _VISITORS * size.events
            for status, ways in (agent.status(), 1), (server.get("/status"), len(interfaces) - 1):
                if status["events"]["purchase"]["counted"] != ways * expected:
                    raise RuntimeError("a call was not counted, so the figures would mean nothing")
        yield f"{name}, µs of CPU a call: {', '.join(interfaces)}"
        for call in found["Python"][0]:
            cells = (median(repeat[call] for repeat in each) for each in found.values())
            yield f"  {call}: " + ", ".join(f"{cell:,.0f}" for cell in cells)


class _Visits:
    """Makes new visitors, with random keys and contexts."""

    def __init__(self, size: _Size, server: Server) -> None:
        self._size, self._server, self._draw = size, server, random.Random(0)

    def costs(self, interface: _Interface, *, is_served: bool) -> dict[str, float]:
        size, draw = self._size, self._draw
        keys = [f"{draw.getrandbits(64):x}" for _ in range(_VISITORS)]
        tickets: dict[str, str | None] = dict.fromkeys(keys)
        contexts = {
            key: {f"c{each}": draw.expovariate(0.1) for each in range(size.covariates)}
            | {"city": f"s{draw.randrange(size.segments)}"}
            for key in keys
        }

        def choose(key: str, number: int) -> None:
            tickets[key] = interface.choose(_experiment(number), key, contexts[key], tickets[key])

        def track(key: str, number: int) -> None:
            interface.track(key, f"order-{number}", tickets[key])

        def cpu_seconds() -> float:
            return time.process_time() + (self._server.cpu_seconds() if is_served else 0.0)

        def cost(call: Callable[[str, int], None], times: int) -> float:
            before = cpu_seconds()
            for number in range(times):
                for key in keys:
                    call(key, number)
            return 1e6 * (cpu_seconds() - before) / (times * len(keys))

        return {
            "a first choice": cost(choose, size.experiments),
            "a return with the ticket": cost(choose, size.experiments),
            "an event": cost(track, size.events),
        }


def _experiment(number: int) -> str:
    return f"experiment-{number}" if number else "default"


@contextmanager
def _mesh(folder: Path, size: _Size) -> Iterator[tuple[Server, LiveAgent, dict[str, _Interface]]]:
    """Two sites: one with a sidecar, and one whose agent is in this process."""
    with ExitStack() as stack:
        agents: list[LiveAgent] = []

        def join(url: str, site: str, state: Path) -> None:
            agents.append(stack.enter_context(join_sync(url, site=site, token=TOKEN, state=state)))

        (server,) = stack.enter_context(
            sidecars(folder, [AGENT], size.flags(), arms=size.arms, join_last_site=join)
        )
        (agent,), arms = agents, ",".join(f"arm-{arm}" for arm in range(size.arms))
        for number in range(1, size.experiments):
            flags = "--join", server.join, "--arm-names", arms, *size.flags()
            run_command("experiment", "start", _experiment(number), *flags)
        connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port)))
        client = stack.enter_context(
            Client(f"http://127.0.0.1:{server.port}", token="", timeout=60)
        )
        last, probes = _experiment(size.experiments - 1), map(str, count())
        while not all(
            each.choose(next(probes), experiment=last).counted for each in (agent, client)
        ):
            time.sleep(0.05)
        yield (
            server,
            agent,
            {
                "Python": _in_python(agent),
                "HTTP": _over_http(connection),
                "Client": _in_python(client),
                "OpenFeature": _as_flags(client),
            },
        )


def _in_python(agent: LiveAgent | Client) -> _Interface:
    return _Interface(
        lambda name, key, context, ticket: (
            agent.choose(key, experiment=name, context=context, ticket=ticket).ticket
        ),
        lambda key, id, ticket: agent.track(key, "purchase", 59.9, id=id, ticket=ticket),
    )


def _over_http(connection: HTTPConnection) -> _Interface:
    def post(path: str, **fields: Any) -> Any:
        connection.request("POST", path, json.dumps(fields).encode())
        return json.load(connection.getresponse())

    return _Interface(
        lambda name, key, context, ticket: post(
            "/choose", experiment=name, key=key, context=context, ticket=ticket
        )["ticket"],
        lambda key, id, ticket: post(
            "/track", key=key, event="purchase", value=59.9, id=id, ticket=ticket
        ),
    )


def _as_flags(client: Client) -> _Interface:
    api.set_provider(Provider(client), "benchmark")
    flags = api.get_client("benchmark")

    def visitor(key: str, ticket: Any, **context: Any) -> EvaluationContext:
        return EvaluationContext(key, context | {"ticket": ticket})

    return _Interface(
        lambda name, key, context, ticket: flags.get_string_details(
            name, "", visitor(key, ticket, **context)
        ).flag_metadata["ticket"],
        lambda key, id, ticket: flags.track(
            "purchase", visitor(key, ticket), TrackingEventDetails(59.9, {"id": id})
        ),
    )
