"""examples/node at two sites, with a visitor's cookies carried from one to the other."""

import asyncio
import os
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
from client_support import Proxy
from http_support import program
from live_support import is_linked, live_hub, send, sidecar
from support import ROOT, eventually

from meshbandit._mesh.messages import StartExperiment

CHECKOUT = {
    "arm_names": ["classic", "wallet"],
    "control": "classic",
    "metric": ["revenue[event=purchase,range=0:1000]"],
    "segment": ["device=phone,desktop"],
}


@asynccontextmanager
async def shop(url):
    process = await asyncio.create_subprocess_exec(
        program("node"),
        ROOT / "examples/node/shop.mjs",
        env=os.environ | {"SIDECAR": url, "PORT": "0"},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        yield f"http://127.0.0.1:{int(await process.stdout.readline())}"
    finally:
        process.kill()
        await process.wait()


async def test_a_visitor_has_one_arm_and_a_purchase_counts_once(tmp_path):
    async def page(url):
        async with browser.get(url) as response:
            return (await response.text()).strip()

    async with AsyncExitStack() as stack:
        enter, sites = stack.enter_async_context, ["north", "south"]
        hub = await enter(live_hub(tmp_path, sites))
        north, south = [await enter(sidecar(hub, site)) for site in sites]
        await eventually(lambda: is_linked(north.routes.live) and is_linked(south.routes.live))
        await send(hub, StartExperiment("checkout", CHECKOUT))
        await (proxy := Proxy(south.url)).listen()
        stack.push_async_callback(proxy.fail, "refuse")
        home, abroad = await enter(shop(north.url)), await enter(shop(proxy.url))
        browser = await enter(aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)))

        def status(site):
            return site.routes.live.status("checkout")

        while await page(home) != "wallet":
            browser.cookie_jar.clear()
        assert await page(abroad) == "wallet"
        await proxy.fail("die")
        assert await page(abroad) == "classic"
        (await browser.post(f"{abroad}/orders/1041")).release()
        await eventually(lambda: status(north)["events"])
        await proxy.fail(None)
        await eventually(lambda: status(north)["events"]["purchase"]["repeated"])
        assert await page(abroad) == "wallet"
        purchases = status(north)["events"]["purchase"]
        assert (purchases["counted"], purchases["total"]) == (1, 59.9)
        assert status(south)["choices"] == 0 and not status(north)["odd_contexts"]
