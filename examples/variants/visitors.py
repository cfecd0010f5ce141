"""Visits the shops until a headline is certified: python visitors.py SITE=PORT..."""

import asyncio
import random
import re
import sys

import aiohttp

# The chance of a purchase. The rates are made up, and high so that the example ends in seconds.
RATES = {
    "berlin": {"discount": 0.7, "reviews": 0.1, "shipping": 0.6},
    "lima": {"discount": 0.1, "reviews": 0.7, "shipping": 0.6},
    "osaka": {"discount": 0.1, "reviews": 0.1, "shipping": 0.6},
}
VISITS_PER_TURN = {"berlin": 40, "lima": 20, "osaka": 10}
OPENING_SECONDS = 60


async def wait_until_open(shop: aiohttp.ClientSession) -> None:
    async with asyncio.timeout(OPENING_SECONDS):
        while True:
            try:
                async with shop.get("/status"):
                    return
            except aiohttp.ClientConnectionError:
                await asyncio.sleep(0.1)


async def visit(site: str, port: str) -> None:
    draw = random.Random(site)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as shop:
        await wait_until_open(shop)
        while not (status := await (await shop.get("/status")).json())["decided"]:
            for _ in range(VISITS_PER_TURN[site]):
                cookies = {"visitor": f"{draw.getrandbits(64):x}"}
                page = await (await shop.get("/", cookies=cookies)).text()
                (headline,) = re.findall(r'id="(.*?)"', page)
                if draw.random() < RATES[site][headline]:
                    await (await shop.post("/buy", cookies=cookies)).read()
            await asyncio.sleep(0.05)
    print(f"{site} settled on {status['best_arm']} after {status['choices']:,} visits")


async def main(*shops: str) -> None:
    await asyncio.gather(*(visit(*shop.split("=")) for shop in shops))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
