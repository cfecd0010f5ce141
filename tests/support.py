"""What the tests share: running the command, waiting on conditions, and meshes on loopback."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

from meshbandit._mesh.transport import Endpoint
from meshbandit._site.runtime import AgentOptions, serve
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._server import Coordinator
from meshbandit_coordinator._settings import load_scenario

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "tests" / "data"
TOKEN = "a token for the tests"
COMMAND = [sys.executable, "-m", "meshbandit_deploy"]
DEADLINE_SECONDS = 120  # Only a failing test ever waits this long.


def command_line(*words):
    return [*COMMAND, *map(str, words)]


def environment(**more):
    return {**os.environ, "MESHBANDIT_TOKEN": TOKEN, **more}


def cli(*words, cwd=None, seconds=280, **variables):
    """Run meshbandit to its end."""
    return subprocess.run(
        command_line(*words),
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=seconds,
    )


def summary_of(*words, **options):
    """The summary of a run or simulation that must succeed."""
    done = cli(*words, "--json", "--no-report", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Process:
    """A meshbandit in the background, with its output in files. The `start` fixture ends it."""

    def __init__(self, words, folder, number, **variables):
        self._output, self._errors = folder / f"{number}.out", folder / f"{number}.err"
        with self._output.open("w") as output, self._errors.open("w") as errors:
            self.popen = subprocess.Popen(
                command_line(*words),
                cwd=folder,
                env=environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )

    @property
    def stdout(self):
        return self._output.read_text()

    @property
    def stderr(self):
        return self._errors.read_text()

    def wait(self):
        return self.popen.wait(DEADLINE_SECONDS)

    def kill(self):
        self.popen.kill()
        self.popen.wait()


def until(condition):
    """The condition's first true value."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


async def eventually(condition):
    async with asyncio.timeout(DEADLINE_SECONDS):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


# Each worker of pytest-xdist has ports of its own, and each session starts somewhere else.
_workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_first_port = (12_000 + os.getpid() % 36 * 500) // _workers * _workers + _worker
_ports = iter(range(_first_port, 32_000, _workers))


def free_port():
    """One below the ephemeral range, so that no other connection takes it before it is bound."""
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise AssertionError("no free port")


def problem_of(**settings):
    return load_problem(load_scenario(None, settings))


@asynccontextmanager
async def hub(
    folder, bind=("127.0.0.1", 0), token=TOKEN, operator_token=None, defaults=None, **settings
):
    """A coordinator that serves on this loop. Await its `summary` for the end of the run."""
    problem, address = problem_of(**settings), Endpoint(*bind)
    made = Coordinator(
        problem, token, address, folder, operator_token=operator_token, defaults=defaults
    )
    async with made as coordinator:
        coordinator.url = str(coordinator.address)
        coordinator.summary = asyncio.create_task(coordinator.serve())
        try:
            yield coordinator
        finally:
            coordinator.summary.cancel()
            await asyncio.gather(coordinator.summary, return_exceptions=True)


def options_for(coordinator, site=None, **options):
    return AgentOptions(**{"join": coordinator.url, "token": TOKEN, "site": site, **options})


async def run_mesh(folder, each=lambda site: {}, **settings):
    """A whole run over loopback TCP, with all agents on this loop. `each` gives their options."""
    async with hub(folder, **settings) as coordinator, asyncio.timeout(DEADLINE_SECONDS):
        sites = coordinator.session.problem.sites
        await asyncio.gather(
            *(serve(options_for(coordinator, site, **each(site))) for site in sites)
        )
        return await coordinator.summary
