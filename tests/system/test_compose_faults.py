"""Crashes and partitions of real containers."""

import re
import time

import pytest
from support import summary_of
from system.containers import SYSTEM, docker, inspect, same_learning

pytestmark = [*SYSTEM, pytest.mark.usefixtures("image")]
PARTITION_SECONDS = 30
LONG = "gap = 0\nhorizon = 30_000\n"  # Two arms tie, so rounds go on to the end.
ENDLESS = "gap = 0\nhorizon = 1_000_000_000\n"


def kill_inside(container):
    """SIGKILL to every process in the container that can be killed from inside."""
    # As their own user: root in the coordinator's container lacks the capability to kill.
    user = re.search(r"Uid:\s+(\d+)", docker("exec", container, "cat", "/proc/1/status"))[1]
    docker("exec", "--user", user, container, "sh", "-c", "kill -9 -1")


def test_kills_and_a_partition_leave_the_result_unchanged(project, tmp_path):
    # Patience to spare, so that a busy machine cannot stretch the partition past it.
    scenario = project.use_scenario(LONG + "patience = 300")
    project.start("docker compose up --scale agent=8")
    project.wait_for("serving site-", 8)
    kill_inside(project.container("agent-2"))
    project.wait_for("serving site-", 9)

    docker("network", "disconnect", project.network, project.container("agent-5"))
    kill_inside(project.container("coordinator-1"))
    time.sleep(PARTITION_SECONDS)
    assert not project.new_results, "the run was over before the partition"
    docker("network", "connect", project.network, project.container("agent-5"))

    assert project.wait() == 0
    assert project.log.count("the process died (Killed); starting it again") == 2
    assert "resuming run" in project.log
    assert int(re.findall(r"from slot (\d+)", project.log)[-1]) > 0
    same_learning(project.summary, summary_of("run", scenario, cwd=tmp_path))


def test_a_run_whose_containers_were_all_killed_resumes(project, tmp_path):
    scenario = project.use_scenario(LONG)
    project.start("docker compose up --scale agent=3")
    project.wait_for("serving site-", 3)
    project.compose("kill")
    project.wait()
    assert not project.new_results

    summary = project.run("docker compose up --scale agent=3")
    assert "resuming run" in project.log
    same_learning(summary, summary_of("run", scenario, "--agents", 3, cwd=tmp_path))


def test_a_failed_run_exits_and_is_not_repeated(project):
    project.use_scenario(ENDLESS + "patience = 3")
    project.start("docker compose up --scale agent=3")
    project.wait_for("serving site-", 3)
    docker("network", "disconnect", project.network, project.container("agent-1"))
    project.wait()
    assert project.summary["status"] == "failed"
    assert re.search(r"agent-1 .*serving (site-\d)", project.log)[1] in project.summary["reason"]
    assert inspect(project.container("coordinator-1"))["State"]["ExitCode"] == 1
    assert project.compose("ps", "--quiet") == ""
