"""What the tests of live use share: meshes of joined sites, and sidecars to talk to."""

import asyncio
import json
import random
from contextlib import AsyncExitStack, asynccontextmanager
from http.client import HTTPConnection, HTTPException

from support import DEADLINE_SECONDS, TOKEN, eventually, hub, options_for

import meshbandit
from meshbandit._api.http import Sidecar
from meshbandit._mesh.messages import Collect
from meshbandit._mesh.transport import Credentials, parse
from meshbandit._site.runtime import serve
from meshbandit_coordinator._client import send_command

# Green is best on average (0.8, against 0.4 and 0.37), though only one site prefers it.
MEANS = {
    "north": {"red": 1.0, "green": 0.75, "blue": 0.05},
    "south": {"red": 0.1, "green": 0.75, "blue": 0.95},
    "west": {"red": 0.1, "green": 0.9, "blue": 0.1},
}
SITES, ARMS = list(MEANS), ["red", "green", "blue"]


def live_hub(folder, sites=SITES, arms=ARMS, **settings):
    """Unless a test says otherwise, its answer comes as soon as its rewards are in."""
    usual = {"on_loss": "wait"}
    if arms:
        is_split = "split" in str(settings.get("policy")) or settings.get("weights") == "traffic"
        usual |= {"min_duration": 0} if is_split else {"policy": "tally"}
        usual |= {"reward_window": 300, "default_reward": "skip", "clip": False}
    names = {"sites": list(sites), "arm_names": list(arms) or None}
    return hub(folder, live=True, **names, **usual | settings)


def join(coordinator, site, **options):
    return meshbandit.join(coordinator.url, site=site, token=TOKEN, **options)


@asynccontextmanager
async def live_mesh(folder, sites=SITES, **settings):
    """A coordinator and its sites, joined one after another and all linked."""
    async with live_hub(folder, sites, **settings) as coordinator, AsyncExitStack() as stack:
        agents = {site: await stack.enter_async_context(join(coordinator, site)) for site in sites}
        await eventually(lambda: all(map(is_linked, agents.values())))
        yield coordinator, agents


def is_linked(agent):
    status = agent.status()
    links = status["neighbours"].values()
    return status["epoch"] is not None and all(link["connected"] for link in links)


def all_decided(agents):
    return lambda: all(agent.status()["decided"] for agent in agents.values())


async def drive(agents, is_done, traffic=None):
    """Choose and reward at every site, `traffic` times a turn, until the condition holds."""
    draws = {(site, arm): random.Random(site + arm) for site in agents for arm in ARMS}
    async with asyncio.timeout(DEADLINE_SECONDS):
        while not is_done():
            for site, agent in agents.items():
                for _ in range((traffic or {}).get(site, 10)):
                    choice = agent.choose()
                    value = draws[site, choice.arm].random() < MEANS[site][choice.arm]
                    assert agent.reward(choice.id, value)
            await asyncio.sleep(0.001)


async def send(coordinator, command, credentials=None):
    hub, credentials = parse(coordinator.url, "--join"), credentials or Credentials.of_site(TOKEN)
    return await send_command(hub, credentials, command, timeout_seconds=DEADLINE_SECONDS)


async def command(coordinator, *, stop):
    return (await send(coordinator, Collect(stop=stop))).summary


@asynccontextmanager
async def sidecar(coordinator, site, address="0", token_file=None, **options):
    """A site's sidecar on this loop, once it is admitted. Its `agents` are those it has served."""
    made = Sidecar(address, token_file)
    made.agents = []

    async def note(agent):
        made.agents.append(agent)

    options = options_for(coordinator, site, feed="live", **options)
    task = asyncio.create_task(serve(options, [made, note]))
    try:
        await eventually(lambda: made.agents or task.done())
        assert made.agents, task.result()
        yield made
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def call(port, method, path, body=None, headers=()):
    """The JSON answer of a process that the test has started, or None while it gives none."""
    connection = HTTPConnection("127.0.0.1", port, timeout=DEADLINE_SECONDS)
    try:
        connection.request(method, path, None if body is None else json.dumps(body), dict(headers))
        response = connection.getresponse()
        answer = response.read()
    except (ConnectionError, HTTPException):
        return None
    finally:
        connection.close()
    assert response.status in (200, 503), answer
    return json.loads(answer) if response.status == 200 else None
