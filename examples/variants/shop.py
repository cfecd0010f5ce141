"""A web shop that lets the mesh pick its headline: python shop.py COORDINATOR SITE PORT"""

import asyncio
import secrets
import sys

from aiohttp import web

import meshbandit

HEADLINES = {
    "discount": "Ten percent off today",
    "reviews": "Rated five stars",
    "shipping": "Free shipping",
}
PAGE = """<!doctype html><title>Shop</title><h1 id="{arm}">{headline}</h1>
<form method="post" action="/buy"><button>Buy</button></form>"""


def shop(agent: meshbandit.LiveAgent) -> web.Application:
    async def front_page(request: web.Request) -> web.Response:
        visitor = request.cookies.get("visitor", "")[:32] or secrets.token_hex(16)
        arm = agent.choose(key=visitor).arm
        page = PAGE.format(arm=arm, headline=HEADLINES[arm])
        response = web.Response(text=page, content_type="text/html")
        response.set_cookie("visitor", visitor)
        return response

    async def buy(request: web.Request) -> web.Response:
        try:
            agent.reward_key(request.cookies.get("visitor", ""), 1)
        except meshbandit.InputError:
            raise web.HTTPBadRequest(text="No such visitor") from None
        return web.Response(text="Thank you")

    async def status(request: web.Request) -> web.Response:
        return web.json_response(agent.status())

    app = web.Application()
    app.add_routes([web.get("/", front_page), web.post("/buy", buy), web.get("/status", status)])
    return app


async def main(coordinator: str, site: str, port: str) -> None:
    async with meshbandit.join(coordinator, site=site) as agent:
        runner = web.AppRunner(shop(agent))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", int(port)).start()
        # A real shop would stay open, and go on getting the winner from choose().
        while agent.status()["status"] == "running":
            await asyncio.sleep(0.2)
        await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
