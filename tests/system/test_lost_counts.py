"""Each acknowledged choice and reward is in the result, or the result says whose are not."""

import json
import shutil
import signal

import pytest
from live_support import call
from process_mesh import ProcessMesh, Traffic, total
from support import free_port, until

pytestmark = pytest.mark.system

SITES, TIE = ["north", "south", "west"], {"a": 0.5, "b": 0.5}


@pytest.fixture
def mesh(start, tmp_path, request):
    flags = "--arm-names", "a,b", "--reward-window", 2, *getattr(request, "param", ())
    return ProcessMesh(start, tmp_path, SITES, *flags).start_all()


def learn_a_little(mesh):
    with Traffic(mesh, TIE, SITES) as traffic:
        until(lambda: all(mesh.status(site)["rounds"] > 2 for site in SITES))
    return traffic


def test_stop_counts_the_rewards_that_come_while_it_waits_and_names_a_paused_site(mesh):
    mesh.agents["west"].popen.send_signal(signal.SIGSTOP)
    with Traffic(mesh, TIE, ["north", "south"]) as traffic:
        until(lambda: traffic.total(traffic.rewarded) > 50)
        summary = mesh.command("stop")
    assert total(summary, "rewarded") == traffic.total(traffic.rewarded)
    assert list(summary["incomplete_sites"]) == ["west"]
    assert any("west" in warning for warning in summary["warnings"])


@pytest.mark.parametrize(
    "mesh",
    [("--policy", policy, "--on-loss", "evict", "--patience", 2) for policy in ("split", "tally")],
    ids=["split", "tally"],
    indirect=True,
)
def test_a_stop_after_an_eviction_keeps_the_last_estimates_and_names_the_site(mesh):
    traffic = learn_a_little(mesh)
    collected = mesh.command("collect")
    mesh.agents["west"].kill()
    until(lambda: mesh.status("north")["epoch"] == 1)
    summary = mesh.command("stop")
    assert None not in (collected["best_arm"], summary["best_arm"])
    assert total(summary, "rewarded") == traffic.total(traffic.rewarded)
    assert "evicted" in summary["incomplete_sites"]["west"]


def test_one_of_two_copies_of_a_site_steps_down_and_says_why(mesh, start, tmp_path):
    shutil.copytree(tmp_path / "west", tmp_path / "copy")
    port = free_port()
    copy = start("agent", "--join", mesh.url, "--http", port, "--state", "copy")
    until(lambda: copy.popen.poll() is not None)
    assert copy.wait() == 1 and "another copy of the same --state" in copy.stderr
    until(lambda: mesh.is_linked("west"))
    traffic = learn_a_little(mesh)
    assert total(mesh.command("stop"), "served") == traffic.total(traffic.served)


@pytest.mark.parametrize("fault", ["gone", "unwritable"])
def test_a_result_folder_that_is_gone_or_unwritable_ends_nothing(mesh, tmp_path, fault, start):
    traffic = learn_a_little(mesh)
    shutil.rmtree(tmp_path / "result")
    if fault == "unwritable":
        (tmp_path / "result").write_text("a file is in the way")
        for command in ("collect", "stop"):
            refused = start(command, "--join", mesh.url, "--timeout", 20)
            assert refused.wait() == 1 and "result folder" in refused.stderr
        assert mesh.coordinator.popen.poll() is None
        assert call(mesh.ports["north"], "POST", "/choose")["arm"] in TIE
        (tmp_path / "result").unlink()  # The stop was taken, and now it can be carried out.
    else:
        mesh.command("collect", "--timeout", 20)
        mesh.command("stop")
    assert mesh.coordinator.wait() == 0
    summary = json.loads((tmp_path / "result/summary.json").read_text())
    assert total(summary, "rewarded") == traffic.total(traffic.rewarded)
