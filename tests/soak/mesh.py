"""The soak's processes, each on a host of its own, and the operator's commands to them."""

import asyncio
import json
import socket
import subprocess

from support import command_line, environment

SITES = ["berlin", "lima", "osaka", "oslo", "perth"]
COORDINATOR_PORT, HTTP_PORT, HTTP_TOKEN = 7400, 8080, "a bearer token for the soak"
WINDOW_SECONDS = 20
DEADLINE_SECONDS = 300  # Only a failing soak ever waits this long.
# Keys and choices expire early in the soak, so that what an agent stores can level off.
WINDOWS = "--reward-window", WINDOW_SECONDS, "--sticky-for", "90s"
SERVING = *WINDOWS, "--default-reward", 0
SPLIT = "--policy", "split", "--period", 10, "--min-duration", 0
SETTINGS = "--topology", "ring:2", "--on-loss", "wait", *SPLIT, *SERVING


class Mesh:
    """`processes` has those that should be running, by their hosts' names."""

    def __init__(self, folder, network, sites=SITES, settings=SETTINGS):
        self.sites, self._settings = sites, settings
        self.folder, self._network, self.processes = folder, network, {}
        network.add_host("coordinator")
        self._join = "--join", f"tcp://{network.addresses['coordinator']}"
        self._operator = "--operator-token-file", folder / "operator-token"
        self._operator[1].write_text("an operator's token for the soak")

    async def start(self):
        for name in ("coordinator", *self.sites):
            self.launch(name)
        await self.command("experiment", "list")

    def launch(self, name):
        if name not in self._network.addresses:
            self._network.add_host(name)
        if name == "coordinator":
            words = "coordinator", "--live", "--sites", ",".join(self.sites), *self._settings
            words += "--arm-names", "a,b,c", "--out", "result", "--no-report", *self._operator
        else:
            words = "agent", *self._join, "--site", name, "--http", f"0.0.0.0:{HTTP_PORT}"
            words += "--decision-log", "decisions"
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                ["ip", "netns", "exec", name, *command_line(*words, "--state", name)],
                cwd=self.folder,
                env=environment(MESHBANDIT_HTTP_TOKEN=HTTP_TOKEN),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def url_of(self, site):
        return f"http://{self._network.addresses[site]}:{HTTP_PORT}"

    def is_listening(self, name):
        port = COORDINATOR_PORT if name == "coordinator" else HTTP_PORT
        with socket.socket() as probe:
            return probe.connect_ex((self._network.addresses[name], port)) == 0

    async def exit_code(self, name):
        return await asyncio.to_thread(self.processes.pop(name).wait, DEADLINE_SECONDS)

    async def watch(self):
        while True:
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} has exited with {process.returncode}"
            await asyncio.sleep(0.5)

    async def command(self, *words):
        """The JSON answer of a command that must succeed, whichever process is killed meanwhile."""
        flags = *self._join, *self._operator, "--json", "--timeout", DEADLINE_SECONDS
        line = command_line(*words, *flags)
        done = await asyncio.to_thread(
            subprocess.run, line, env=environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, f"{words}: {done.stderr}"
        return json.loads(done.stdout)
