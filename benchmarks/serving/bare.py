"""An aiohttp server that gives fixed answers, and does nothing else: python -m THIS PORT [FILE]

It is an ordinary ``web.Application``, with no access log, and does not even read a request's body.
With a file, it appends a record to that for each request, and answers once that has been synced.
"""

import asyncio
import os
import sys

from aiohttp import web

_ANSWERS = {
    "/choose": b'{"id":"5f1c9a03be72-0","arm":"arm-0"}\n',
    "/reward": b'{"accepted":true}\n',
    "/healthz": b'{"status":"ok"}\n',
}


async def _answer(request: web.Request) -> web.Response:
    return web.Response(body=_ANSWERS[request.path], content_type="application/json")


class _Syncing:
    """As in the sidecar, a thread syncs, and all that is written meanwhile shares the next sync."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND)
        self._waiting: list[asyncio.Future[None]] = []
        self._task: asyncio.Task[None] | None = None

    async def answer(self, request: web.Request) -> web.Response:
        os.write(self._file, bytes(100))
        self._waiting.append(synced := asyncio.get_running_loop().create_future())
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._sync())
        await synced
        return await _answer(request)

    async def _sync(self) -> None:
        while self._waiting:
            waiting, self._waiting = self._waiting, []
            await asyncio.to_thread(os.fsync, self._file)
            for synced in waiting:
                synced.set_result(None)


if __name__ == "__main__":
    answer = _Syncing(sys.argv[2]).answer if sys.argv[2:] else _answer
    app = web.Application()
    app.add_routes([web.route("*", path, answer) for path in _ANSWERS])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
