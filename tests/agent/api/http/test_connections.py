"""However many clients connect and sit idle, the agent keeps its files and goes on answering."""

import asyncio
import resource
import socket
import subprocess
from contextlib import ExitStack, asynccontextmanager, contextmanager

import aiohttp
import psutil
import pytest
from live_support import call, live_hub
from support import command_line, environment, eventually, free_port

from meshbandit._api.http import Sidecar
from meshbandit._base import limits

ASK = b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n"


@contextmanager
def agent_process(coordinator, folder, port, open_files):
    words = "agent", "--join", coordinator.url, "--site", "north", "--http", port, "--state", folder
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command_line(*words),
            env=environment(),
            stderr=log,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, open_files),
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


async def test_idle_connections_leave_files_for_the_mesh_and_room_for_others(tmp_path):
    port = free_port()
    async with live_hub(tmp_path, ["north"]) as coordinator:
        with (
            agent_process(coordinator, tmp_path, port, open_files=(128, 256)) as process,
            ExitStack() as idle,
        ):
            await eventually(lambda: call(port, "GET", "/healthz"))
            assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE) == (256, 256)
            for _ in range(280):
                idle.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            choice = await asyncio.to_thread(call, port, "POST", "/choose")
            assert call(port, "POST", "/reward", {**choice, "value": 1}) == {"accepted": True}
            assert psutil.Process(process.pid).num_fds() < 200
    log = (tmp_path / "log").read_text()
    assert "128 HTTP connections" in log and "Traceback" not in log and len(log) < 2_000


@asynccontextmanager
async def connected(served):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(served.url.split(":")[-1]))
    try:
        yield reader, writer
    finally:
        writer.close()


@pytest.mark.parametrize("sent", [b"", ASK[:20], ASK], ids=["nothing", "half a request", "one"])
async def test_a_connection_that_stays_idle_is_closed(monkeypatch, sent):
    monkeypatch.setattr(limits, "HTTP_IDLE_SECONDS", 0.1)
    async with Sidecar("0", None) as served, connected(served) as (reader, writer):
        writer.write(sent)
        async with asyncio.timeout(20):
            answer = await reader.read()
    assert answer.startswith(b"HTTP/1.1 200") == (sent == ASK)


async def test_more_busy_clients_than_places_all_get_their_answers(monkeypatch):
    async def client():
        async with aiohttp.ClientSession(served.url, raise_for_status=True) as session:
            while len(answered) < 6:  # Nobody leaves until all have been served.
                async with session.get("/openapi.json") as response:
                    await response.read()
                answered.add(session)
                counts.append(served.server.open_connections)

    monkeypatch.setattr(limits, "HTTP_CONNECTIONS", 2)
    answered, counts = set(), []
    async with Sidecar("0", None) as served:
        await asyncio.gather(*(client() for _ in range(6)))
    assert max(counts) <= 2
