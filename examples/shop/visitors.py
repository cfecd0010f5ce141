"""Sends simulated visitors to the shop until a headline is certified: python visitors.py SHOP_URL

Some come back for another look, and those who buy do so a little later. A few are too late.
"""

import asyncio
import random
import re
import sys
import time
from collections import Counter

import aiohttp

# The chance of a purchase. The rates are made up, and high so that the example ends in a minute.
RATES = {
    "berlin": {"discount": 0.35, "reviews": 0.10, "shipping": 0.30},
    "lima": {"discount": 0.05, "reviews": 0.30, "shipping": 0.40},
    "osaka": {"discount": 0.05, "reviews": 0.50, "shipping": 0.25},
}
TRAFFIC = {"berlin": 6, "lima": 3, "osaka": 1}
VISITORS_PER_SECOND = 120
MOST_ARRIVING = 8  # On a slow machine fewer come, or their purchases would queue until too late.
RETURNING, LATE = 0.3, 0.05  # Shares of the visitors, and of the buyers.
WINDOW_SECONDS = 5  # As in scenario.toml.
SILENT_SECONDS = 180  # Give up on a shop or a sidecar that stays away for this long.


async def look(shop: aiohttp.ClientSession, site: str, cookie: dict[str, str]) -> str:
    """The headline that this visitor is shown."""
    async with shop.get(f"/{site}/", cookies=cookie, raise_for_status=True) as response:
        cookie["visitor"] = response.cookies["visitor"].value
        return str(re.findall(r'<h1 id="(.*?)"', await response.text())[0])


async def visit(
    shop: aiohttp.ClientSession,
    site: str,
    draw: random.Random,
    seen: Counter[str],
    door: asyncio.Semaphore,
) -> None:
    """One visitor, who holds a place at the door until the first page has come."""
    cookie: dict[str, str] = {}
    arrived = time.monotonic()
    headline = await look(shop, site, cookie)
    door.release()
    if headline not in RATES[site]:
        seen["got the fallback"] += 1
        return
    seen["visitors"] += 1
    if draw.random() < RETURNING:
        await asyncio.sleep(draw.uniform(0, 1))
        again = await look(shop, site, cookie)
        if again in RATES[site] and time.monotonic() - arrived < WINDOW_SECONDS:
            seen["came back"] += 1
            seen["saw another headline"] += again != headline
    if draw.random() < RATES[site][headline]:
        await asyncio.sleep(draw.uniform(0, 2) + (draw.random() < LATE) * (WINDOW_SECONDS + 1))
        async with shop.post(f"/{site}/buy", cookies=cookie, raise_for_status=True):
            seen["bought"] += 1


async def winner_at(shop: aiohttp.ClientSession, site: str) -> str | None:
    """The headline that is certified there, if any. It waits for a sidecar that is down."""
    async with asyncio.timeout(SILENT_SECONDS):
        while True:
            try:
                async with shop.get(f"/{site}/status", raise_for_status=True) as response:
                    status = await response.json()
                return status["best_arm"] if status["decided"] else None
            except aiohttp.ClientError:
                await asyncio.sleep(0.2)


async def winners(shop: aiohttp.ClientSession) -> list[str | None]:
    return [await winner_at(shop, site) for site in RATES]


async def wait_for_certificate(shop: aiohttp.ClientSession) -> str | None:
    while None in (found := await winners(shop)):
        await asyncio.sleep(0.5)
    return found[0]


async def main(url: str) -> None:
    draw, seen = random.Random(0), Counter[str]()
    door = asyncio.Semaphore(MOST_ARRIVING)
    unlimited = aiohttp.TCPConnector(limit=0)  # Purchases hold theirs while a sidecar is down.
    async with aiohttp.ClientSession(
        url, connector=unlimited, cookie_jar=aiohttp.DummyCookieJar()
    ) as shop:
        await winners(shop)  # Every storefront is open now.
        async with asyncio.TaskGroup() as tasks:
            certificate = tasks.create_task(wait_for_certificate(shop))
            while not certificate.done():
                await asyncio.sleep(0.1)
                for site in draw.choices(
                    [*TRAFFIC], [*TRAFFIC.values()], k=VISITORS_PER_SECOND // 10
                ):
                    await door.acquire()
                    tasks.create_task(visit(shop, site, random.Random(draw.random()), seen, door))
    print(f"{certificate.result()} is certified at every site")
    print(", ".join(f"{count:,} {what}" for what, count in seen.items()))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
