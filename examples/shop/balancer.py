"""Stands in for the regions' load balancers: python balancer.py SITE=SHOP_URL...

It passes each request for /SITE/ to the next of the replicas that the URL's host name has.
"""

import sys
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web


def main(*shops: str) -> None:
    urls = dict(each.split("=", 1) for each in shops)
    session: aiohttp.ClientSession

    async def connect(app: web.Application) -> AsyncIterator[None]:
        nonlocal session
        in_turn = aiohttp.TCPConnector(force_close=True)  # Each connection takes the next address.
        no_cookies = aiohttp.DummyCookieJar()
        async with aiohttp.ClientSession(connector=in_turn, cookie_jar=no_cookies) as session:
            yield

    async def index(request: web.Request) -> web.Response:
        links = "".join(f'<p><a href="{site}/">{site}</a>' for site in urls)
        text = f"<!doctype html><title>Shop</title>{links}"
        return web.Response(text=text, content_type="text/html")

    async def forward(request: web.Request) -> web.Response:
        if (url := urls.get(request.match_info["site"])) is None:
            raise web.HTTPNotFound
        url, body = f"{url}/{request.match_info['page']}", await request.read()
        try:
            answer = await session.request(request.method, url, headers=request.headers, data=body)
            body = await answer.read()
        except aiohttp.ClientError:
            raise web.HTTPBadGateway from None
        headers = answer.headers.copy()
        headers.popall("Connection", None)
        return web.Response(status=answer.status, headers=headers, body=body)

    app = web.Application()
    app.cleanup_ctx.append(connect)
    app.add_routes([web.get("/", index), web.route("*", "/{site}/{page:[a-z]*}", forward)])
    web.run_app(app, port=8000, print=None, shutdown_timeout=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
