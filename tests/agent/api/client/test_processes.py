"""Forked workers with threads, against a sidecar that is stopped and killed under them."""

import json
import signal
import subprocess
import sys

import pytest
from live_support import call
from support import DEADLINE_SECONDS, free_port, until

pytestmark = pytest.mark.system

APPLICATION = """
import json, os, sys, threading, time
from pathlib import Path
from meshbandit import Client

client = Client(sys.argv[1], timeout=0.5, max_held=10**6)
choices = {}
for key in map(str, range(20)):
    while not (choice := client.choose(key)).counted:
        time.sleep(0.01)
    choices[key] = choice
print(flush=True)
sys.stdin.readline()
client.track("0", "purchase")  # It is held as the process forks.
sent, wrong = [], []

def buy():
    while not Path("done").exists():
        for key, first in choices.items():
            if client.choose(key, ticket=first.ticket).arm != first.arm:
                wrong.append(key)
            sent.append(client.track(key, "purchase", ticket=first.ticket))
            while client.held > 30 and not Path("done").exists():
                time.sleep(0.01)

is_child = not (os.fork() and os.fork())
threads = [threading.Thread(target=buy) for _ in range(3)]
for thread in threads:
    thread.start()
if not is_child:
    print(flush=True)
for thread in threads:
    thread.join()
client.close(100)
Path(f"{os.getpid()}.json").write_text(json.dumps([len(sent), wrong, client.dropped]))
if not is_child:
    os.wait(), os.wait()
"""


def test_every_event_counts_once_and_no_visitor_changes_arm(tmp_path, start):
    url, port = f"tcp://127.0.0.1:{free_port()}", free_port()
    mesh = "--live", "--sites", "north", "--arm-names", "a,b,c", "--control", "a"
    start("coordinator", "--bind", url, *mesh, "--metric", "purchase[range=0:1000]")

    def start_sidecar():
        return start("agent", "--join", url, "--site", "north", "--http", port, "--state", "state")

    def counted():
        status = until(lambda: call(port, "GET", "/status"))
        return status["events"].get("purchase", {}).get("counted", 0)

    def let_it_work():
        before = counted()
        until(lambda: counted() > before + 150)

    sidecar = start_sidecar()
    until(lambda: (call(port, "GET", "/status") or {}).get("shares"))
    words = [sys.executable, "-c", APPLICATION, f"http://127.0.0.1:{port}"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(words, cwd=tmp_path, **pipes) as application:
        try:
            application.stdout.readline()
            sidecar.popen.send_signal(signal.SIGSTOP)
            application.stdin.close()
            application.stdout.readline()
            sidecar.popen.send_signal(signal.SIGCONT)
            for _ in range(2):
                let_it_work()
                sidecar.kill()
                sidecar = start_sidecar()
            let_it_work()
        finally:
            (tmp_path / "done").touch()
        assert application.wait(DEADLINE_SECONDS) == 0
    workers = [json.loads(path.read_text()) for path in tmp_path.glob("[0-9]*.json")]
    assert [each[1:] for each in workers] == [[[], {}]] * 3
    assert counted() == 1 + sum(each[0] for each in workers)
    assert call(port, "GET", "/status")["choices"] == 20
