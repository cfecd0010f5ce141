"""An application that forks after it has joined. Its children leave the parent's agent alone."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import pytest
from live_support import join, live_hub
from support import DEADLINE_SECONDS, TOKEN, environment, free_port

APPLICATION = """
import asyncio, os, sys
import meshbandit

how, child_does, url, token, state, bind = sys.argv[1:]
options = {"site": "north", "token": token, "state": state, "durable": True, "bind": bind}

def work(agent):
    for number in range(100):
        agent.choose(f"visitor-{number}")
    if (child := os.fork()) == 0:
        if child_does == "stay":
            print("forked", flush=True)
            sys.stdin.read()
        sys.exit(7)
    if child_does == "exit":
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    agent.choose("the last visitor")

async def main():
    async with meshbandit.join(url, **options) as agent:
        work(agent)
        os._exit(0)  # As in a crash, nothing is closed.

if how == "join":
    asyncio.run(main())
with meshbandit.join_sync(url, **options) as agent:
    work(agent)
    os._exit(0)
"""

each_way = pytest.mark.parametrize("how", ["join", "join_sync"])


@asynccontextmanager
async def crashed_application(how, child_does, coordinator, state, bind="tcp://127.0.0.1"):
    """A child that stays does so until the block ends."""
    words = sys.executable, "-W", "ignore", "-c", APPLICATION, how, child_does
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*words, coordinator.url, TOKEN, state, bind],
        env=environment(),
        text=True,
        process_group=0,
        **pipes,
    ) as process:
        try:
            assert await asyncio.to_thread(process.wait, DEADLINE_SECONDS) == 0
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@each_way
async def test_a_child_that_exits_loses_none_of_its_parents_choices(tmp_path, how):
    state = tmp_path / "state"
    async with live_hub(tmp_path, ["north"]) as coordinator:
        async with crashed_application(how, "exit", coordinator, state) as process:
            assert process.communicate() == ("7\n", "")
        async with join(coordinator, "north", state=state) as north:
            assert (north.status()["choices"], north.status()["lost_writes"]) == (101, 0)
            assert north.choose("visitor-0").is_repeat


@each_way
async def test_a_child_that_outlives_its_parent_holds_neither_its_state_nor_its_port(tmp_path, how):
    state, bind = tmp_path / "state", f"tcp://127.0.0.1:{free_port()}"
    async with (
        live_hub(tmp_path, ["north"]) as coordinator,
        crashed_application(how, "stay", coordinator, state, bind) as process,
    ):
        assert process.stdout.readline() == "forked\n"
        async with join(coordinator, "north", state=state, bind=bind) as north:
            assert north.status()["choices"] == 101
