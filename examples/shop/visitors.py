"""Simulated visitors, until SIGTERM or for half an hour: python visitors.py SHOP_URL RECORD_FILE

They move between sites, order twice, ask for refunds, and come back for another look. The record
has a line of JSON for each request, to compare with the mesh's result.
"""

import asyncio
import json
import random
import re
import secrets
import signal
import sys
import time
from pathlib import Path
from typing import TextIO

import aiohttp

# The chance of an order, by checkout. It is made up, and high so that an answer takes a minute.
RATES = {
    "berlin": {"classic": 0.35, "express": 0.95, "wallet": 0.75},
    "lima": {"classic": 0.40, "express": 0.95, "wallet": 0.70},
    "osaka": {"classic": 0.60, "express": 0.90, "wallet": 0.45},
}
ERRORS = {"classic": 0.02, "express": 0.30, "wallet": 0.02}
TRAFFIC = {"berlin": 6, "lima": 3, "osaka": 1}
MOVING = 0.25  # The chance that a request goes to another site than the one before.
SECOND_ORDER, REFUND, DOUBLE_CLICK = 0.3, 0.15, 0.05
AT_ONCE, THINKING_SECONDS = 24, 0.1  # So on a slow machine fewer come, and no queue grows.
OPEN_SECONDS = 1_800


def happens(chance: float) -> bool:
    return random.random() < chance


class Visitor:
    def __init__(self, shop: aiohttp.ClientSession, record: TextIO) -> None:
        self.shop, self.record = shop, record
        self.cookies = {"visitor": secrets.token_hex(8)}
        self.site = random.choices([*TRAFFIC], [*TRAFFIC.values()])[0]

    async def request(self, page: str, form: dict[str, object] | None = None) -> dict[str, str]:
        """Gives the page's arm, choice and replica."""
        line = {"key": self.cookies["visitor"], "site": self.site, "page": page}
        method, url, start = "GET" if form is None else "POST", f"/{self.site}/{page}", time.time()
        async with self.shop.request(method, url, cookies=self.cookies, data=form) as response:
            response.raise_for_status()
            self.cookies |= {name: each.value for name, each in response.cookies.items()}
            shown = dict(re.findall(r'data-(\w+)="(.*?)"', await response.text()))
        times = {"start": start, "end": time.time()}
        print(json.dumps(line | shown | (form or {}) | times), file=self.record)
        await asyncio.sleep(random.uniform(0, 2 * THINKING_SECONDS))
        if happens(MOVING):
            self.site = random.choice([each for each in TRAFFIC if each != self.site])
        return shown

    async def first_visit(self) -> None:
        await self.request("")
        site, arm = self.site, (await self.request("checkout"))["arm"]
        if happens(ERRORS[arm]):
            await self.request("error", {})
        if happens(RATES[site][arm]):
            for _ in range(1 + happens(SECOND_ORDER)):
                order = {"order": secrets.token_hex(8), "amount": random.randint(20, 40)}
                for _ in range(1 + happens(DOUBLE_CLICK)):
                    await self.request("buy", order)
                if happens(REFUND):
                    await self.request("refund", order)


async def wait_until_open(shop: aiohttp.ClientSession, site: str) -> None:
    """It asks for a page that no replica has, so that no visitor is counted."""
    while True:
        try:
            async with shop.get(f"/{site}/open") as response:
                if response.status == 404:
                    return
        except aiohttp.ClientError:
            pass
        await asyncio.sleep(0.2)


async def main(url: str, record: TextIO) -> None:
    closing, earlier = asyncio.Event(), list[Visitor]()

    async def one_after_another() -> None:
        while not closing.is_set():
            visitor = Visitor(shop, record)
            await visitor.first_visit()
            earlier.append(visitor)
            returning = earlier.pop(random.randrange(len(earlier)))
            await returning.request("")
            earlier.append(returning)

    async with aiohttp.ClientSession(url, cookie_jar=aiohttp.DummyCookieJar()) as shop:
        for site in TRAFFIC:
            await wait_until_open(shop, site)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, closing.set)
        asyncio.get_running_loop().call_later(OPEN_SECONDS, closing.set)
        await asyncio.gather(*(one_after_another() for _ in range(AT_ONCE)))
    print(f"{len(earlier):,} visitors came")


if __name__ == "__main__":
    with Path(sys.argv[2]).open("a") as file:
        asyncio.run(main(sys.argv[1], file))
