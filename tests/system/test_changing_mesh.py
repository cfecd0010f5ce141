"""A mesh of real processes stays up through changes and through an upgrade, under traffic."""

import json
import signal

import pytest
from process_mesh import ProcessMesh, Traffic, total
from support import cli, until

pytestmark = pytest.mark.system


def test_experiments_arms_and_sites_come_and_go(start, tmp_path):
    sites = ["north", "east", "south", "west"]
    rates = {"a": 0.3, "b": 0.3, "broken": 0.3, "better": 0.8, "x": 0.9, "y": 0.1}
    mesh = ProcessMesh(
        *(start, tmp_path, sites, "--arm-names", "a,b,broken", "--policy", "split"),
        *("--topology", "complete", "--on-loss", "evict", "--patience", 4),
        *("--reward-window", 2, "--period", 0.5, "--delta", 0.001),
    ).start_all()

    def everywhere(condition):
        return until(lambda: all(condition(mesh.status(site)) for site in traffic.sites))

    with Traffic(mesh, rates, sites) as traffic:
        everywhere(lambda status: status["requests"])
        mesh.command("experiment", "start", "second", "--arm-names", "x,y", "--goal", "decide")
        traffic.experiments.append("second")

        assert mesh.command("arm", "retire", "broken")["unreached"] == []
        with traffic.between_requests:
            broken = {key: n for key, n in traffic.served.items() if key[2] == "broken"}
        mesh.command("arm", "add", "better")

        assert mesh.command("site", "add", "new")["unreached"] == []
        mesh.start_agent("new")
        until(lambda: mesh.is_linked("new"))
        traffic.sites.append("new")

        traffic.close("north")  # The root of a complete graph is its first site.
        mesh.command("collect"), mesh.command("collect", "--experiment", "second")
        evidence = mesh.status("east")["requests"]
        mesh.agents["north"].kill()
        everywhere(lambda status: "north" not in status["neighbours"])
        everywhere(lambda status: status["requests"] > evidence)

        traffic.close("west")
        mesh.agents["west"].popen.send_signal(signal.SIGSTOP)
        everywhere(lambda status: "west" not in status["neighbours"])
        mesh.agents["west"].popen.send_signal(signal.SIGCONT)
        traffic.sites.append("west")
        until(lambda: "west" in mesh.status("east")["neighbours"])  # For split, by itself.
        until(lambda: mesh.status("west", "?experiment=second")["status"] == "evicted")
        mesh.command("site", "add", "west")

        everywhere(lambda status: status["decided"] and status["best_arm"] == "better")
        until(lambda: mesh.status("west", "?experiment=second")["decided"])
    assert traffic.failures == []
    assert broken == {key: n for key, n in traffic.served.items() if key[2] == "broken"}

    second = mesh.command("experiment", "end", "second")
    default = mesh.command("stop")
    assert (default["best_arm"], default["decided"]) == ("better", True)
    assert (second["best_arm"], second["serving"]) == ("x", "x")
    for name, summary in (("default", default), ("second", second)):
        assert list(summary["incomplete_sites"]) == ["north"]
        assert total(summary, "rewarded") == traffic.total(traffic.rewarded, name)
        for site in (*sites, "new"):
            served = traffic.total(traffic.served, name, site)
            assert sum(summary["pulls"][site].values()) == served > 0
    living = [mesh.coordinator, *(mesh.agents[site] for site in traffic.sites)]
    assert [process.wait() for process in living] == [0] * 5
    assert not any("Traceback" in process.stderr for process in living)


@pytest.mark.parametrize("first", ["coordinator", "agents"])
def test_a_released_mesh_is_upgraded_one_process_at_a_time(start, tmp_path, released, first):
    sites, rates = ["north", "south", "west"], {"a": 0.5, "b": 0.5}
    flags = "--arm-names", "a,b", "--goal", "decide", "--delta", 1e-9
    mesh = ProcessMesh(start, tmp_path, sites, *flags).start_all(**released)
    processes = [mesh.coordinator, *mesh.agents.values()]

    def upgrade_coordinator():
        mesh.coordinator.kill()
        mesh.start_coordinator()
        processes.append(mesh.coordinator)

    def wait_for_a_round():
        rounds = max(mesh.status(site)["rounds"] for site in sites)
        until(lambda: all(mesh.status(site)["rounds"] > rounds for site in sites))

    with Traffic(mesh, rates, sites, pause_seconds=0.02) as traffic:
        wait_for_a_round()
        if first == "coordinator":
            upgrade_coordinator()
        for site in sites:
            if site == "west":
                refused = cli("site", "add", "new", "--join", mesh.url)
                too_old = "agent at west." if first == "coordinator" else "newer coordinator"
                assert refused.returncode == 1 and too_old in refused.stderr
            traffic.close(site)
            before = mesh.status(site)
            mesh.agents[site].kill()
            mesh.start_agent(site)
            processes.append(mesh.agents[site])
            after = mesh.status(site)
            assert after["choices"] == before["choices"] and after["rounds"] >= before["rounds"]
            traffic.sites.append(site)
            wait_for_a_round()
        if first == "agents":
            upgrade_coordinator()
        mesh.command("experiment", "start", "second", "--arm-names", "a,b")
    assert traffic.failures == []
    summary = mesh.command("stop")
    assert (len(summary["epochs"]), summary["incomplete_sites"]) == (1, {})
    assert summary["communication"]["refused"] == 0
    assert total(summary, "served") == traffic.total(traffic.served)
    assert total(summary, "rewarded") == traffic.total(traffic.rewarded)
    assert not any("refused a message" in process.stderr for process in processes)
    assert json.loads((tmp_path / "result/summary.json").read_text()) == summary
