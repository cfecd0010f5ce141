"""A web shop whose headline is an OpenFeature flag: python shop.py [HOST:]PORT SITE=SIDECAR_URL...

Each site has a storefront at /SITE/, which talks to that site's sidecar alone. In real life each
would run in its own region. The shop does not import meshbandit.
"""

import asyncio
import os
import secrets
import sys
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

EXPERIMENT = "default"
FALLBACK = "plain"  # For when the sidecar does not answer, or names an arm that is new to us.
HEADLINES = {
    FALLBACK: "Welcome",
    "discount": "Ten percent off today",
    "reviews": "Rated five stars",
    "shipping": "Free shipping",
}
PAGE = """<!doctype html><title>Shop</title><h1 id="{arm}">{headline}</h1>
<form method="post" action="buy"><button>Buy</button></form>"""
TOKEN = os.environ.get("MESHBANDIT_HTTP_TOKEN", "")
HEADERS = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
RETRY_SECONDS = 60


def storefront(site: str, sidecar_url: str) -> web.Application:
    api.set_provider(OFREPProvider(sidecar_url, headers_factory=lambda: HEADERS), domain=site)
    flags = api.get_client(domain=site)
    sidecar: aiohttp.ClientSession

    async def connect(app: web.Application) -> AsyncIterator[None]:
        nonlocal sidecar
        async with aiohttp.ClientSession(sidecar_url, headers=HEADERS) as sidecar:
            yield

    async def front_page(request: web.Request) -> web.Response:
        # The cookie is the key, so a visitor who comes back sees the same headline.
        visitor = request.cookies.get("visitor") or secrets.token_hex(8)
        context = EvaluationContext(targeting_key=visitor)
        arm = await asyncio.to_thread(flags.get_string_value, EXPERIMENT, FALLBACK, context)
        arm = arm if arm in HEADLINES else FALLBACK
        page = PAGE.format(arm=arm, headline=HEADLINES[arm])
        response = web.Response(text=page, content_type="text/html")
        response.set_cookie("visitor", visitor, httponly=True)
        return response

    async def buy(request: web.Request) -> web.Response:
        if visitor := request.cookies.get("visitor"):
            await report_purchase(visitor)
        return web.Response(text="Thank you")

    async def report_purchase(visitor: str) -> None:
        """A reward is safe to repeat, so try until the sidecar has it."""
        reward = {"key": visitor, "experiment": EXPERIMENT, "value": 1}
        for _ in range(RETRY_SECONDS * 4):
            try:
                async with sidecar.post("/reward", json=reward) as answer:
                    if answer.status != 503:  # 404 is a visitor who was shown the fallback.
                        return
            except aiohttp.ClientError:
                pass
            await asyncio.sleep(0.25)
        print(f"{site}: a purchase could not be reported", file=sys.stderr)

    async def status(request: web.Request) -> web.Response:
        """This tells the simulated visitors when to stop. A real shop would not have it."""
        try:
            async with sidecar.get("/status", params={"experiment": EXPERIMENT}) as answer:
                return web.json_response(await answer.json(), status=answer.status)
        except aiohttp.ClientError:
            raise web.HTTPServiceUnavailable from None

    app = web.Application()
    app.cleanup_ctx.append(connect)
    app.add_routes([web.get("/", front_page), web.post("/buy", buy), web.get("/status", status)])
    return app


def main(address: str, *sidecars: str) -> None:
    urls = dict(each.split("=", 1) for each in sidecars)

    async def index(request: web.Request) -> web.Response:
        links = "".join(f'<p><a href="{site}/">{site}</a>' for site in urls)
        return web.Response(
            text=f"<!doctype html><title>Shop</title>{links}", content_type="text/html"
        )

    app = web.Application()
    app.add_routes([web.get("/", index)])
    for site, url in urls.items():
        app.add_subapp(f"/{site}/", storefront(site, url))
    host, _, port = address.rpartition(":")
    web.run_app(app, host=host or "127.0.0.1", port=int(port), print=None, shutdown_timeout=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
