"""`meshbandit agent` and `meshbandit-agent`: one command under two names."""

import re
import signal
import subprocess
import sys

import pytest
from live_support import call
from support import cli, environment, free_port, until

from meshbandit._base import InputError
from meshbandit._config import AGENT_FLAGS, feed_of, flag


def alone(*words):
    command = [sys.executable, "-m", "meshbandit._api.command", *words]
    return subprocess.run(command, env=environment(COLUMNS="200"), capture_output=True, text=True)


def test_both_names_offer_every_declared_flag_and_show_no_type_beside_a_switch():
    for text in (alone("--help").stdout, cli("agent", "--help", COLUMNS="200").stdout):
        offered = set(re.findall(r"^│[ *]+(--[\w-]+)", text, re.MULTILINE))
        assert offered == {*map(flag, AGENT_FLAGS), "--no-state", "--help", "--version"}
        assert "<bool>" not in text


@pytest.mark.parametrize("words", [(), ("run",)])
def test_no_other_help_shows_a_type_beside_a_switch(words):
    text = cli(*words, "--help").stdout
    assert "--help" in text and "<bool>" not in text


def test_a_bad_value_is_one_line_and_exit_code_2():
    done = alone("--join", "tcp://127.0.0.1:1", "--join-timeout", "soon")
    assert (done.returncode, done.stderr) == (
        2,
        "error: --join-timeout cannot be 'soon': expected a number of seconds, or a time such as"
        " 90s, 15m, 12h or 7d\n",
    )


@pytest.mark.parametrize(
    ("text", "seconds"), [("2.5", 2.5), ("90s", 90), ("15m", 900), ("1.5h", 5_400), ("7d", 604_800)]
)
def test_a_time_may_have_a_unit(text, seconds):
    assert AGENT_FLAGS["reward_window"].convert(text, "here") == seconds


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["http", "exec"], "--exec and --http each give the rewards"),
        (["reward_window"], "--reward-window is used only with --http"),
        (["pull", "columns"], "--columns is used only with --rewards"),
    ],
)
def test_flags_that_do_not_fit_together_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        feed_of(given)


def test_sigterm_ends_a_live_process_as_a_success_and_sigint_as_an_interruption(start):
    url, ports = f"tcp://127.0.0.1:{free_port()}", {"a": free_port(), "b": free_port()}
    words = "--live", "--sites", "a,b", "--arm-names", "x,y", "--state", "state", "--no-report"
    coordinator = start("coordinator", "--bind", url, *words)
    agents = [
        start("agent", "--join", url, "--site", site, "--http", port, "--state", site)
        for site, port in ports.items()
    ]
    until(lambda: all(call(port, "POST", "/choose") for port in ports.values()))
    for agent, number in zip(agents, (signal.SIGTERM, signal.SIGINT), strict=True):
        agent.popen.send_signal(number)
    assert [agent.wait() for agent in agents] == [0, 130]
    coordinator.popen.terminate()
    assert coordinator.wait() == 0
