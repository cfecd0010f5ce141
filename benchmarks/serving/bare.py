"""An aiohttp server that gives fixed answers, and does nothing else: python -m THIS PORT

It is an ordinary ``web.Application``, with no access log, and does not even read a request's body.
"""

import sys

from aiohttp import web

_ANSWERS = {
    "/choose": b'{"id":"5f1c9a03be72-0","arm":"arm-0"}\n',
    "/reward": b'{"accepted":true}\n',
    "/healthz": b'{"status":"ok"}\n',
}


async def _answer(request: web.Request) -> web.Response:
    return web.Response(body=_ANSWERS[request.path], content_type="application/json")


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.route("*", path, _answer) for path in _ANSWERS])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
