"""What an application pays for a call through the client and the provider, beside plain HTTP."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from openfeature import api
from openfeature.evaluation_context import EvaluationContext
from openfeature.track import TrackingEventDetails

from benchmarks.measuring import Figure, interleaved, ratios
from benchmarks.serving.processes import AGENT, sidecars
from meshbandit import Client
from meshbandit.openfeature import Provider

_CALLS, _REPEATS = 400, 7
_SETTINGS = "--metric", "revenue[event=purchase,range=0:100]"

_Call = Callable[[str], object]


def client_cost(folder: Path) -> Iterator[Figure]:
    """A new visitor's choice, and then a purchase with an id, on one connection to a sidecar."""
    with (
        sidecars(folder, [AGENT], _SETTINGS) as (server,),
        closing(HTTPConnection("127.0.0.1", server.port)) as connection,
        Client(f"http://127.0.0.1:{server.port}", token="", timeout=60) as client,
    ):
        api.set_provider(Provider(client), "benchmark")
        flags, post = api.get_client("benchmark"), partial(_post, connection)
        purchase = TrackingEventDetails(59.9, {"id": "order"})
        ways: dict[str, dict[str, _Call]] = {
            "choose": {
                "http.client": lambda key: post("/choose", key=key),
                "Client": client.choose,
                "Provider": lambda key: flags.get_string_value(
                    "default", "", EvaluationContext(key)
                ),
            },
            "track": {
                "http.client": lambda key: post(
                    "/track", key=key, event="purchase", value=59.9, id="order"
                ),
                "Client": lambda key: client.track(key, "purchase", 59.9, id="order"),
                "Provider": lambda key: flags.track("purchase", EvaluationContext(key), purchase),
            },
        }
        for name, calls in ways.items():
            waits: dict[str, list[float]] = {way: [] for way in calls}
            cases = {
                way: partial(_microseconds, call, way, waits[way]) for way, call in calls.items()
            }
            costs = interleaved(_REPEATS, cases)
            for way in calls:
                yield Figure(f"{name}, {way}, µs of the application's CPU", costs[way])
                yield Figure(f"{name}, {way}, µs until the answer", waits[way])
            for way in list(calls)[1:]:
                found = ratios(costs[way], costs["http.client"])
                yield Figure(f"{name}, CPU of {way} / http.client", found)
        status, expected = server.get("/status"), 3 * _CALLS * _REPEATS
        if (status["choices"], status["events"]["purchase"]["counted"]) != (expected, expected):
            raise RuntimeError("a call was not counted, so the figures would mean nothing")


def _post(connection: HTTPConnection, path: str, **fields: Any) -> Any:
    connection.request("POST", path, json.dumps(fields).encode())
    return json.load(connection.getresponse())


def _microseconds(call: _Call, way: str, waits: list[float]) -> float:
    """Gives the CPU of all threads, and notes the wait. Each repeat has keys of its own."""
    keys = [f"{way}-{len(waits)}-{number}" for number in range(_CALLS)]
    cpu, started = time.process_time(), time.perf_counter()
    for key in keys:
        call(key)
    waits.append(1e6 * (time.perf_counter() - started) / _CALLS)
    return 1e6 * (time.process_time() - cpu) / _CALLS
