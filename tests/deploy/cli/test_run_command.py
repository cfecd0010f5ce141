"""`meshbandit run` and its kin as a user meets them: real processes, signals and files."""

import csv
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from support import DATA, ROOT, cli, free_port, summary_of, until

WORKED = json.loads((DATA / "expected.json").read_text())
ENDLESS = ("--gap", 0, "--horizon", 10**9, "--no-report")
REPEATABLE = ("eliminated", "estimates", "pulls", "regret", "decided_at")


def agents_of(run, count):
    """The agent processes, once they are learning."""
    until(lambda: "are learning" in run.stderr)
    (spawner,) = psutil.Process(run.popen.pid).children()
    until(lambda: len(spawner.children()) == count)
    agents = spawner.children()
    until(lambda: all(len(connections(agent)) >= 3 for agent in agents))
    return spawner, agents


def connections(process):
    return [each for each in process.net_connections() if each.status == psutil.CONN_ESTABLISHED]


def assert_worked(arguments, table, folder, **options):
    expected = WORKED[arguments]
    summary = summary_of("run", "--rewards", table, *arguments.split()[2:], cwd=folder, **options)
    for key in ("decided", "candidates", "eliminated", "graph"):
        assert summary[key] == expected[key]
    assert expected["communication"].items() <= summary["communication"].items()
    assert round(summary["regret"]["individual_mean"], 4) == expected["regret"]["individual_mean"]
    assert "only if the rows are in random order" in summary["warnings"][0]
    assert all(pulls == expected["pulls_per_site"] for pulls in summary["pulls"].values())


@pytest.mark.parametrize("arguments", [each for each in WORKED if "three-sites" in each])
def test_the_worked_runs_match_exactly(tmp_path, arguments):
    assert_worked(arguments, DATA / "three-sites.csv", tmp_path)


@pytest.mark.long
@pytest.mark.timeout(1_500)
def test_the_worked_run_of_26_processes_matches_exactly(tmp_path, shared_data):
    (arguments,) = (each for each in WORKED if "classifiers" in each)
    assert_worked(arguments, shared_data / "rewards/classifiers.csv", tmp_path, seconds=1_400)


def test_the_default_run_finds_the_best_arm_and_its_folder_repeats_it(tmp_path):
    done = cli("run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    summary, instance = (
        json.loads((folder / name).read_text()) for name in ("summary.json", "instance.json")
    )
    means = [sum(column) for column in zip(*instance["means"], strict=True)]
    assert summary["best_arm"] == instance["arms"][means.index(max(means))]
    assert (summary["agents"], summary["decided"], summary["status"]) == (8, True, "complete")
    assert f"The best arm is {summary['best_arm']}" in done.stdout
    assert "sites weighted equally" in done.stdout and "of 8 joined" in done.stderr
    assert (folder / "report.html").is_file()
    last = list(csv.DictReader((folder / "regret.csv").read_text().splitlines()))[-1]
    assert (last["slot"], float(last["regret"])) == ("100000", summary["regret"]["individual_max"])
    again = summary_of("run", folder / "scenario.toml", cwd=tmp_path)
    assert [again[key] for key in REPEATABLE] == [summary[key] for key in REPEATABLE]


def test_no_agent_is_connected_to_anyone_but_its_neighbours_and_the_coordinator(start):
    run = start("run", "--topology", "path", "--agents", 5, *ENDLESS)
    _, agents = agents_of(run, 5)
    everyone = [
        *sorted(agents, key=lambda each: (each.create_time(), each.pid)),
        psutil.Process(run.popen.pid),
    ]
    expected = {(site, site + 1) for site in range(4)} | {(site, 5) for site in range(5)}
    seen = set()

    def has_seen_all():
        ends = {
            (each.laddr, each.raddr): number
            for number, process in enumerate(everyone)
            for each in connections(process)
        }
        seen.update(
            tuple(sorted((number, ends[there, here])))
            for (here, there), number in ends.items()
            if (there, here) in ends
        )
        assert seen <= expected
        return seen == expected

    until(has_seen_all)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_partial_results_and_no_process(start, tmp_path, number):
    run = start("run", "--agents", 3, "--out", "o", *ENDLESS)
    spawner, agents = agents_of(run, 3)
    run.popen.send_signal(number)
    assert run.wait() == 130
    summary = json.loads((tmp_path / "o/summary.json").read_text())
    assert summary["status"] == "interrupted" and all(summary["pulls"].values())
    assert number.name in run.stderr and "Traceback" not in run.stderr
    assert not any(each.is_running() for each in [spawner, *agents])


def test_a_dead_agent_ends_the_run_and_is_named(start, tmp_path):
    run = start("run", "--agents", 3, "--out", "o", *ENDLESS)
    spawner, agents = agents_of(run, 3)
    max(agents, key=lambda each: (each.create_time(), each.pid)).kill()
    assert run.wait() == 1
    assert "site-2 was lost" in run.stderr and "killed" in run.stderr
    summary = json.loads((tmp_path / "o/summary.json").read_text())
    assert summary["status"] == "failed" and summary["pulls"]["site-0"]
    assert not any(each.is_running() for each in [spawner, *agents])


def test_agents_do_not_outlive_a_killed_launcher(start):
    run = start("run", "--agents", 3, *ENDLESS)
    _, agents = agents_of(run, 3)
    run.kill()
    until(lambda: not any(each.is_running() for each in agents))


def test_a_coordinator_and_agents_started_by_hand(start):
    url = f"tcp://127.0.0.1:{free_port()}"
    hub = start("coordinator", "--bind", url, "--agents", 2, "--arms", 2, "--json", "--no-report")
    agents = [start("agent", "--join", url)]
    until(lambda: "1 of 2 joined" in hub.stderr)
    agents.append(start("agent", "--join", url, "--site", "site-0"))
    assert [each.wait() for each in (hub, *agents)] == [0, 0, 0]
    assert json.loads(hub.stdout)["decided"]


def test_the_flights_example(tmp_path):
    summary = summary_of("run", ROOT / "examples/flights/scenario.toml", cwd=tmp_path)
    assert (summary["best_arm"], summary["decided"]) == ("before 9am", True)


def test_names_stay_text_on_the_terminal_and_in_sheets(tmp_path):
    (tmp_path / "t.csv").write_text(
        "site,[bold]é[/x],=1+1\n@a,0.9,0.1\n007,0.9,0.1\n", encoding="utf-8"
    )
    done = cli(
        "run",
        "--means",
        "t.csv",
        "--out",
        "o",
        "--no-report",
        cwd=tmp_path,
        PYTHONIOENCODING="ascii",
    )
    assert done.stdout.count("[bold]\\xe9[/x]") == 2, done.stderr
    assert ",'=1+1," in (tmp_path / "o/eliminations.csv").read_text()
    assert {
        row["site"] for row in csv.DictReader((tmp_path / "o/regret.csv").read_text().splitlines())
    } == {"'@a", "007"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", "--means", "absent.csv"), "absent.csv"),
        (("run", "--out", "."), "already holds a result"),
        (("run", "--policy", "central"), "use it in simulate"),
        (("run", "--agents", 2_000), "1,024 agents"),
        (("run", "--arm-names", "a,b"), "--pull or --exec"),
        (("simulate", "--trials", 10**6, "--agents", 10_000, "--policy", "tally"), "GiB"),
        (("agent", "--join", "http://x/y"), "tcp://HOST:PORT"),
        (("report", "absent"), "absent"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(tmp_path, words, message):
    (tmp_path / "summary.json").write_text("mine")
    done = cli(*words, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert message in done.stderr
    assert os.listdir(tmp_path) == ["summary.json"]  # noqa: PTH208
    assert (tmp_path / "summary.json").read_text() == "mine"


def test_too_few_open_files_are_refused_at_once(tmp_path):
    script = 'ulimit -n 100; exec "$0" -m meshbandit_deploy run --agents 100'
    done = subprocess.run(
        ["sh", "-c", script, sys.executable], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2 and "open files" in done.stderr


@pytest.mark.parametrize(
    "words", [["--help"], ["run", "--help"], ["experiment", "start", "--help"]]
)
def test_help_imports_no_numerical_library(words):
    done = cli(*words, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported
    assert imported.isdisjoint({"numpy", "scipy", "networkx", "matplotlib", "zmq", "docker"})
