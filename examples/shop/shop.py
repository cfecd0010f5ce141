"""One replica of a web shop: python shop.py AGENT_URL

It keeps no state. A visitor's key and ticket are cookies, which hold at any replica of any site.
"""

import asyncio
import secrets
import socket
import sys
from html import escape

from aiohttp import web

import meshbandit

HEADLINE, CHECKOUT = "headline", "default"
CONTROLS = {HEADLINE: "plain", CHECKOUT: "classic"}
HEADLINES = {"plain": "Welcome", "shipping": "Free shipping"}
BUTTONS = {"classic": "Enter your card", "express": "Buy with one click", "wallet": "Pay by wallet"}
PAGE = """<!doctype html><title>Shop</title>
<body data-arm="{arm}" data-choice="{id}" data-replica="{replica}">{body}</body>"""
FORM = """<form method="post" action="buy"><input type="hidden" name="order" value="{order}">
<input name="amount" value="30"><button>{button}</button></form>"""


class Shop:
    def __init__(self, client: meshbandit.Client) -> None:
        self.client = client

    async def front_page(self, request: web.Request) -> web.Response:
        arm, id, cookies = await self.choose(request, HEADLINE)
        return page(arm, id, cookies, f'<h1>{HEADLINES[arm]}</h1><a href="checkout">Check out</a>')

    async def checkout(self, request: web.Request) -> web.Response:
        arm, id, cookies = await self.choose(request, CHECKOUT)
        return page(arm, id, cookies, FORM.format(order=secrets.token_hex(8), button=BUTTONS[arm]))

    async def buy(self, request: web.Request) -> web.Response:
        order, amount = await order_in(request)
        return await self.track(request, "purchase", amount, f"order-{order}")

    async def refund(self, request: web.Request) -> web.Response:
        order, amount = await order_in(request)
        return await self.track(request, "purchase", -amount, f"refund-{order}")

    async def error(self, request: web.Request) -> web.Response:
        """A browser reports that the page's script has failed."""
        return await self.track(request, "errors", 1, None)

    async def choose(
        self, request: web.Request, experiment: str
    ) -> tuple[str, str, dict[str, str]]:
        """The arm, the choice's id, and the cookies to set."""
        if "left-out" in request.cookies:
            return CONTROLS[experiment], "", {}
        key, ticket = request.cookies.get("visitor"), request.cookies.get("ticket")
        key = key or secrets.token_hex(8)
        try:
            choice = await asyncio.to_thread(
                self.client.choose, key, experiment=experiment, ticket=ticket
            )
        except meshbandit.InputError:  # The experiment has not been started, or the key is no key.
            return CONTROLS[experiment], "", {}
        if choice.ticket is None:
            # A new visitor has got the control because the agent is away, and should keep it.
            return choice.arm, choice.id, {"visitor": key, "left-out": "yes"}
        return choice.arm, choice.id, {"visitor": key, "ticket": choice.ticket}

    async def track(
        self, request: web.Request, event: str, value: float, id: str | None
    ) -> web.Response:
        """It feeds every experiment that the visitor is in. An id makes a repeat harmless."""
        if ticket := request.cookies.get("ticket"):
            key = request.cookies.get("visitor", "")
            try:
                await asyncio.to_thread(self.client.track, key, event, value, id=id, ticket=ticket)
            except meshbandit.InputError as error:
                raise web.HTTPBadRequest(text=str(error)) from None
        return web.Response(text="Thank you")


def page(arm: str, id: str, cookies: dict[str, str], body: str) -> web.Response:
    text = PAGE.format(arm=arm, id=escape(id), replica=socket.gethostname(), body=body)
    response = web.Response(text=text, content_type="text/html")
    for name, value in cookies.items():
        response.set_cookie(name, value, httponly=True)
    return response


async def order_in(request: web.Request) -> tuple[str, float]:
    """A real shop would take the amount from its own records."""
    form = await request.post()
    try:
        order, amount = str(form["order"]), float(str(form["amount"]))
    except (KeyError, ValueError):
        raise web.HTTPBadRequest(text="An order needs a number and an amount") from None
    return order, amount


def main(agent_url: str) -> None:
    # The token is in MESHBANDIT_HTTP_TOKEN. Leaving the block sends any events that are still held.
    with meshbandit.Client(agent_url, timeout=2, controls=CONTROLS) as client:
        shop, app = Shop(client), web.Application()
        app.add_routes([web.get("/", shop.front_page), web.get("/checkout", shop.checkout)])
        app.add_routes([web.post("/buy", shop.buy), web.post("/refund", shop.refund)])
        app.add_routes([web.post("/error", shop.error)])
        web.run_app(app, port=8000, print=None, shutdown_timeout=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
