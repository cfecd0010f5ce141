"""What the tests of the client share: a real sidecar, behind a proxy that can fail in each way."""

import asyncio
import re
from contextlib import asynccontextmanager, suppress

from http_support import alone

from meshbandit import Client

SHOP = {
    "policy": ["split"],
    "default_reward": None,
    "clip": None,
    "control": "red",
    "metric": "revenue[event=purchase,range=0:99]",
    "segment": "device=phone",
}
FAULTS = ["refuse", "hang", "dribble", "503", "garbage", "die"]


async def message_from(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head.lower())
    return head + await reader.readexactly(int(length[1]) if length else 0)


class Proxy:
    """With the fault "die", the sidecar carries out each request, and its answer is lost."""

    def __init__(self, url, tls=None):
        self._tls = tls
        self._target, self._writers = int(url.rpartition(":")[2]), set()
        self.fault, self.port, self.connections, self.requests = None, 0, 0, []

    async def listen(self):
        self._server = await asyncio.start_server(
            self._serve, "127.0.0.1", self.port, ssl=self._tls
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def fail(self, fault):
        if self.fault == "refuse":
            await self.listen()
        self.fault = fault
        if fault == "refuse":
            self._server.close()
            await self.hang_up()

    async def hang_up(self):
        for writer in list(self._writers):
            writer.close()
            with suppress(OSError):
                await writer.wait_closed()

    async def _serve(self, reader, writer):
        self.connections += 1
        self._writers.add(writer)
        answers, upstream = await asyncio.open_connection("127.0.0.1", self._target)
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                while await self._relay(await message_from(reader), writer, answers, upstream):
                    pass
        finally:
            self._writers.remove(writer)
            writer.close()
            upstream.close()

    async def _relay(self, request, writer, answers, upstream):
        self.requests.append(request)
        if self.fault == "dribble":
            writer.write(b"HTTP/1.1 200 OK\r\nX: ")
            while self.fault == "dribble":
                writer.write(b"x")
                await writer.drain()
                await asyncio.sleep(0.01)
            return False
        if self.fault in ("503", "garbage"):
            status = b"503" if self.fault == "503" else b"200"
            writer.write(b"HTTP/1.1 %b X\r\nContent-Length: 6\r\n\r\n<html>" % status)
        elif self.fault != "hang":
            upstream.write(request)
            answer = await message_from(answers)
            if self.fault == "die":
                return False
            writer.write(answer)
        return True


@asynccontextmanager
async def proxied(folder, settings=SHOP, **options):
    """A sidecar, the proxy, and a client through that. Call the client on another thread."""
    async with alone(folder, settings=settings) as (served, _):
        await (proxy := Proxy(served.url)).listen()
        client = await asyncio.to_thread(Client, proxy.url, **{"timeout": 60} | options)
        try:
            yield served, proxy, client
        finally:
            client.close(0)
            await proxy.fail("refuse")


def visitor_with(live, arm, **fields):
    """A key that the agent has given this arm, and its choice."""
    for key in (f"{arm}-{number}" for number in range(1_000)):
        if (choice := live.choose(key, **fields)).arm == arm:
            return key, choice
    raise AssertionError(f"nobody gets {arm}")
