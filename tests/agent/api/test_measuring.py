"""--pull and --exec: measuring arms with the user's own function or command."""

import asyncio
import json
import re
import shlex
import signal
import sys

import psutil
import pytest
from live_support import command, live_hub
from support import cli, eventually, free_port, hub, options_for, summary_of, until

from meshbandit import InputError, RunError
from meshbandit._api.process import Measurer
from meshbandit._api.process import measuring as measuring_module
from meshbandit._site.runtime import serve

FUNCTIONS = """
import asyncio, collections, sys, threading

calls = collections.Counter()
released = threading.Event()

def steady(site, arm):
    return {"north": {"a": 10, "b": 30}, "south": {"a": 90, "b": 10}}[site][arm]

async def awaited(site, arm):
    await asyncio.sleep(0)
    return steady(site, arm)

def flaky(site, arm):
    calls[arm] += 1
    if arm == "a" and calls[arm] % 2:
        raise OSError("busy")
    return 0.5

def stalling(site, arm):
    # The quick arm stalls for 4 s in one call of 25, so its true mean is 189 ms.
    calls[arm] += 1
    return 70 if arm == "steady" else 30 if calls[arm] % 25 else 4000

async def stalling_for_good(site, arm):
    if (value := stalling(site, arm)) > 1000:
        await asyncio.sleep(999)
    return value

def broken_arm(site, arm):
    calls[arm] += 1
    return {"a": 0.2, "b": 0.9}[arm]

def counted(action):
    def function(site, arm):
        calls[function] += 1
        return action()
    return function

raises = counted(lambda: 1 / 0)
stops = counted(lambda: next(iter([])))
exits = counted(lambda: sys.exit(0))
text = counted(lambda: "0.5")
nothing = counted(lambda: None)
nan = counted(lambda: float("nan"))
large = counted(lambda: 2)
hangs = counted(released.wait)
sleeps = counted(lambda: asyncio.sleep(999))
"""


@pytest.fixture
def probes(tmp_path, monkeypatch):
    """Makes `probes:NAME` importable, here and for a process started in the test's folder."""
    (tmp_path / "probes.py").write_text(FUNCTIONS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(measuring_module, "_FIRST_PAUSE_SECONDS", 0)
    module = __import__("probes")
    yield module
    module.released.set()
    del sys.modules["probes"]


def shell(script):
    return shlex.join(["sh", "-c", script])


async def measure(folder, measurer, arms=("a", "b"), **settings):
    """The summary of a short run of one site, and the error that ended it if any."""
    settings = {"sites": ["north"], "arm_names": list(arms), "horizon": 6, **settings}
    async with hub(folder, **settings) as coordinator:
        serving = serve(options_for(coordinator, "north", feed="measured"), [measurer])
        (error,) = await asyncio.gather(serving, return_exceptions=True)
        return await coordinator.summary, error


def counts(summary, kind):
    return sum(each[kind] for each in summary["rewards"].values())


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def pids_in(path):
    return [int(word) for word in path.read_text().split()] if path.exists() else []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("raises", "ZeroDivisionError: division by zero"),
        ("stops", "StopIteration"),
        ("exits", "SystemExit"),
        ("text", "returned '0.5', not a number"),
        ("nothing", "returned None, not a number"),
        ("nan", "nan is outside the range"),
        ("large", "2.0 is outside the range 0:1"),
        ("hangs", "no result within 0.05 s"),
        ("sleeps", "no result within 0.05 s"),
    ],
)
async def test_a_failing_function_is_retried_and_reported(tmp_path, probes, name, cause):
    seconds = 0.05 if "within" in cause else 60
    summary, error = await measure(
        tmp_path, Measurer(f"probes:{name}", None, seconds, 2), clip=False
    )
    assert isinstance(error, RunError) and "failed 3 times for arm " in str(error)
    assert summary["status"] == "failed" and cause in summary["reason"]
    assert probes.calls[getattr(probes, name)] == 3 and counts(summary, "rewarded") == 0


async def test_failures_are_counted_and_never_become_rewards(tmp_path, probes):
    summary, error = await measure(tmp_path, Measurer("probes:flaky", None, 60, 1), horizon=20)
    assert error is None and summary["estimates"]["a"]["mean"] == 0.5
    assert (summary["rewards"]["a"]["missing"], summary["rewards"]["b"]["missing"]) == (10, 0)
    assert summary["warnings"][0].startswith("a may look better than it is: 50.0%")


@pytest.mark.parametrize("clip", [False, True], ids=["refused", "clipped"])
async def test_an_arm_that_wins_only_because_its_stalls_are_out_of_range_is_named(
    tmp_path, probes, clip
):
    settings = {"range": "0:1000", "minimize": True, "clip": clip, "horizon": 500}
    measurer = Measurer("probes:stalling", None, 60, 3)
    summary, _ = await measure(tmp_path, measurer, ("stalls", "steady"), **settings)
    assert summary["best_arm"] == "stalls" and summary["alarms"]["out_of_range"] == ["stalls"]
    assert "steady is better" in summary["warnings"][0] and "Widen" in summary["warnings"][0]


async def test_an_arm_that_wins_only_because_its_stalls_time_out_is_named(tmp_path, probes):
    settings = {"range": "0:1000", "minimize": True, "horizon": 200}
    measurer = Measurer("probes:stalling_for_good", None, 0.05, 3)
    summary, _ = await measure(tmp_path, measurer, ("stalls", "steady"), **settings)
    assert summary["best_arm"] == "stalls" and summary["alarms"]["timed_out"] == ["stalls"]
    assert "Raise --pull-timeout" in summary["warnings"][0]


async def test_a_run_can_go_on_without_an_arm_that_always_fails(tmp_path, probes):
    measurer = Measurer("probes:broken_arm", None, 60, 2, skips_failing_arms=True)
    summary, error = await measure(tmp_path, measurer, ("a", "b", "broken"), horizon=30)
    assert (error, summary["best_arm"], summary["alarms"]) == (None, "b", {"failing": ["broken"]})
    assert probes.calls["broken"] == 3 and "skipped" in summary["warnings"][0]


async def test_a_run_in_which_every_arm_fails_is_not_skipped_through(tmp_path, probes):
    measurer = Measurer("probes:raises", None, 60, 0, skips_failing_arms=True)
    summary, _ = await measure(tmp_path, measurer)
    assert summary["status"] == "failed" and "no arm can be measured" in summary["reason"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 0.5; echo broken >&2; exit 3", "exited with 3: 'broken'"),
        ("echo 0.5; kill -9 $$", "killed by signal 9"),
        ("echo 0.5; echo done", "its last line, 'done', is not a number"),
        ("true", "its last line, '', is not a number"),
        ("printf '\\377'", "is not a number"),
        ("echo inf", "inf is outside the range"),
    ],
)
async def test_a_failing_command_is_reported(tmp_path, probes, script, cause):
    summary, error = await measure(tmp_path, Measurer(None, shell(script), 60, 1))
    assert cause in str(error) and "failed 2 times" in summary["reason"]
    assert counts(summary, "rewarded") == 0


async def test_a_command_gets_names_as_data_and_no_token(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MESHBANDIT_TOKEN", "secret")
    arms = ["$(touch made)", "'; touch made; ' é", "-n *"]
    script = (
        'echo "$MESHBANDIT_SITE|$MESHBANDIT_ARM|$MESHBANDIT_TOKEN|$0" >> seen; seq 50000; echo .25'
    )
    summary, error = await measure(tmp_path, Measurer(None, f"{shell(script)} $HOME", 60, 0), arms)
    assert error is None and summary["estimates"][arms[0]]["mean"] == 0.25
    assert set((tmp_path / "seen").read_text().splitlines()) == {f"north|{a}||$HOME" for a in arms}
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(("ending", "seconds"), [("wait", 0.5), ("echo 1", 60)])
async def test_a_command_leaves_no_child_behind(tmp_path, monkeypatch, ending, seconds):
    monkeypatch.chdir(tmp_path)
    script = shell(f"sleep 999 & echo $$ $! >> pids; {ending}")
    _, error = await measure(tmp_path, Measurer(None, script, seconds, 0))
    assert error is None if ending != "wait" else re.search("once for arm .: no result", str(error))
    pids = pids_in(tmp_path / "pids")
    assert pids and await eventually(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize(
    ("function", "line", "message"),
    [
        ("probes", None, "MODULE:NAME"),
        ("probes:absent", None, "no attribute 'absent'"),
        ("probes:calls", None, "neither a class nor a function"),
        (None, "", "no such program"),
        (None, "./absent --flag", "no such program"),
        (None, "echo 'open", "No closing quotation"),
        ("probes:steady", "true", "not both"),
    ],
)
def test_a_bad_source_is_refused_at_once(probes, function, line, message):
    with pytest.raises(InputError, match=message):
        Measurer(function, line, 60, 0)


async def test_a_live_run_measures_until_it_has_decided(tmp_path, probes):
    sites, settings = ["north", "south"], {"range": "0:100", "minimize": True, "goal": "decide"}
    async with live_hub(tmp_path, sites, "ab", **settings) as coordinator:
        measurer, session = Measurer("probes:awaited", None, 60, 0), coordinator.session
        serving = asyncio.gather(
            *(serve(options_for(coordinator, site, feed="measured"), [measurer]) for site in sites)
        )
        await eventually(lambda: sum(map(session.agents.is_done, session.members())) == 2)
        summary = await command(coordinator, stop=True)
        await serving
    assert (summary["best_arm"], summary["decided"]) == ("b", True)
    assert summary["estimates"]["b"]["mean"] == pytest.approx(20)


def test_run_measures_with_a_function(tmp_path, probes):
    flags = "--sites north,south --arm-names a,b --range 0:100 --minimize --radius tight"
    summary = summary_of("run", *flags.split(), "--pull", "probes:steady", cwd=tmp_path)
    assert (summary["best_arm"], summary["decided"]) == ("b", True)
    assert summary["estimates"]["a"]["mean"] == pytest.approx(50, abs=1)


def test_run_fails_with_the_cause(tmp_path):
    flags = "--sites north,south --arm-names a,b --pull-retries 1 --no-report --json"
    done = cli("run", *flags.split(), "--exec", shell("echo no disk >&2; exit 4"), cwd=tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert re.search(
        "2 times for arm .: it exited with 4: 'no disk'", json.loads(done.stdout)["reason"]
    )


def test_an_interrupted_run_leaves_no_child_behind(tmp_path, start):
    script = shell("sleep 999 & echo $$ $! >> pids; wait")
    run = start("run", "--sites", "x,y", "--arm-names", "a,b", "--no-report", "--exec", script)
    until(lambda: len(pids_in(tmp_path / "pids")) == 4)
    run.popen.send_signal(signal.SIGINT)
    assert run.wait() == 130
    until(lambda: all(map(is_gone, pids_in(tmp_path / "pids"))))


async def test_an_agent_that_is_killed_while_measuring_measures_again(tmp_path, start):
    settings = {"sites": ["north"], "arm_names": ["a", "b"], "horizon": 10}
    async with hub(tmp_path, ("127.0.0.1", free_port()), **settings) as coordinator:
        script = shell("echo >> calls; [ $(wc -l < calls) = 4 ] && kill -9 $PPID; echo 0.5")
        words = "agent", "--join", coordinator.url, "--state", "state", "--exec", script
        for code in -signal.SIGKILL, 0:
            agent = start(*words)
            assert await asyncio.to_thread(agent.wait) == code, agent.stderr
        summary = await coordinator.summary
    assert counts(summary, "rewarded") == 10
    assert (tmp_path / "calls").read_text().count("\n") == 11
