"""Starts the servers that are measured, each as a process of its own."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

from benchmarks.measuring import COMMAND, IMPORT_PATH

AGENT = (sys.executable, "-m", "meshbandit._api.command")
ARMS = ",".join(f"arm-{arm}" for arm in range(10))
TOKEN = "a token for the benchmark"
OPERATOR_TOKEN = "an operator's token for the benchmark"
_ENVIRONMENT = {
    "MESHBANDIT_TOKEN": TOKEN,
    "MESHBANDIT_OPERATOR_TOKEN": OPERATOR_TOKEN,
    "MESHBANDIT_HTTP_TOKEN": "",
    **IMPORT_PATH,
}
_START_SECONDS = 600


class Server(NamedTuple):
    """A process that answers HTTP on loopback. ``join`` is its coordinator's address, if any."""

    process: "subprocess.Popen[bytes]"
    port: int
    join: str = ""

    def cpu_seconds(self) -> float:
        """Of all its threads, to the nanosecond. The usual counters move in steps of 10 ms."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    def get(self, path: str) -> Any:
        """The JSON answer, once there is one."""
        return json.loads(self.read(path))

    def read(self, path: str) -> bytes:
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            url = f"http://127.0.0.1:{self.port}{path}"
            with suppress(OSError), build_opener(ProxyHandler({})).open(url) as response:
                return bytes(response.read())
            time.sleep(0.1)
        raise RuntimeError(f"{self.process.args!r} does not answer")


def run_command(*words: object) -> None:
    environment = os.environ | _ENVIRONMENT
    subprocess.run([*COMMAND, *map(str, words)], env=environment, check=True, capture_output=True)


@contextmanager
def bare_server(synced_file: Path | None = None) -> Iterator[Server]:
    port, more = _free_port(), [synced_file] if synced_file else []
    with _running(
        [sys.executable, "-m", f"{__package__}.bare", port, *more], Path.cwd()
    ) as process:
        server = Server(process, port)
        server.get("/healthz")
        yield server


@contextmanager
def sidecars(
    parent: Path,
    commands: Sequence[Sequence[object]],
    settings: Sequence[object] = (),
    *,
    arms: int = 10,
    on_first_ready: Callable[[Server], None] | None = None,
    join_last_site: Callable[[str, str, Path], None] | None = None,
) -> Iterator[list[Server]]:
    """A mesh that runs ``split``. Each command starts one agent, with a journal.

    ``join_last_site`` is given the coordinator's address, and the name and folder of one more site.
    """
    folder, join = Path(tempfile.mkdtemp(dir=parent)), f"tcp://127.0.0.1:{_free_port()}"
    sites = [f"site-{number}" for number in range(len(commands) + bool(join_last_site))]
    names = ",".join(f"arm-{arm}" for arm in range(arms))
    mesh = "--live", "--policy", "split", "--sites", ",".join(sites), "--arm-names", names
    # With eviction, no period would be counted before its whole reward window had passed.
    options = "--on-loss", "wait", "--no-report", "--no-state"
    with ExitStack() as stack:
        hub = [*COMMAND, "coordinator", "--bind", join, *mesh, *options, *settings]
        stack.enter_context(_running(hub, folder))
        servers = []
        for site, command in zip(sites, commands, strict=False):
            port = _free_port()
            words = [*command, "--join", join, "--site", site, "--http", port, "--state", site]
            servers.append(Server(stack.enter_context(_running(words, folder)), port, join))
        if join_last_site:
            join_last_site(join, sites[-1], folder / sites[-1])
        for server in servers:
            while server.get("/status")["epoch"] is None:
                time.sleep(0.1)
            if on_first_ready and server is servers[0]:
                on_first_ready(server)
        yield servers


@contextmanager
def _running(words: Sequence[object], folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, words)), cwd=folder, env=os.environ | _ENVIRONMENT, stderr=log
        )
        try:
            yield process
        finally:
            if process.poll() is not None:
                log.seek(0)
                sys.stderr.write(log.read()[-2_000:].decode(errors="replace"))
            process.kill()
            process.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
