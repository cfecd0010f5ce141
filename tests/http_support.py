"""What the tests of the HTTP sidecar share: a mesh of one site, and ways to ask it."""

import shutil
from contextlib import asynccontextmanager

import aiohttp
from live_support import ARMS, live_hub, send, sidecar
from support import eventually
from system.containers import require

from meshbandit._mesh.messages import StartExperiment


def program(name):
    """The path of a program that a test needs."""
    require(path := shutil.which(name), f"{name}; .ci/install-system installs it")
    return path


def client_of(served):
    return aiohttp.ClientSession(served.url.replace("0.0.0.0", "127.0.0.1"))


@asynccontextmanager
async def alone(folder, arms=ARMS, settings=None, **options):
    """The sidecar of a run with one site, and a client for it."""
    async with (
        live_hub(folder, ["north"], arms, **(settings or {})) as coordinator,
        sidecar(coordinator, "north", **options) as served,
        client_of(served) as client,
    ):
        served.coordinator = coordinator
        await eventually(lambda: served.routes.live.status().get("epoch", 0) is not None)
        yield served, client


async def start_experiment(served, name, **settings):
    usual = {"min_duration": 0} if settings.get("policy") == ["split"] else {"policy": ["tally"]}
    await send(served.coordinator, StartExperiment(name, usual | settings))
    await eventually(lambda: served.routes.live.status(name)["epoch"] is not None)


async def ask(client, method, path, **request):
    async with client.request(method, path, **request) as response:
        return response.status, await response.json()


async def answer(client, method, path, **request):
    status, body = await ask(client, method, path, **request)
    assert status == 200, body
    return body


async def refusal(client, method, path, **request):
    status, body = await ask(client, method, path, **request)
    assert body["error"]
    return status, body["code"]


async def play(client, turns, best, **fields):
    for _ in range(turns):
        choice = await answer(client, "POST", "/choose", json=fields)
        await answer(
            client, "POST", "/reward", json={**choice, "value": int(choice["arm"] == best)}
        )
