"""A mesh of real processes stays up through changes, under traffic."""

import signal

import pytest
from process_mesh import ProcessMesh, Traffic, total
from support import until

pytestmark = pytest.mark.system


def test_experiments_arms_and_sites_come_and_go(start, tmp_path):
    sites = ["north", "east", "south", "west"]
    rates = {"a": 0.3, "b": 0.3, "broken": 0.3, "better": 0.8, "x": 0.9, "y": 0.1}
    mesh = ProcessMesh(
        *(start, tmp_path, sites, "--arm-names", "a,b,broken", "--min-duration", 0),
        *("--topology", "complete", "--on-loss", "evict", "--patience", 4),
        *("--reward-window", 2, "--period", 0.5, "--delta", 0.001),
    ).start_all()

    def everywhere(condition):
        return until(lambda: all(condition(mesh.status(site)) for site in traffic.sites))

    with Traffic(mesh, rates, sites) as traffic:
        everywhere(lambda status: status["requests"])
        second = "--arm-names", "x,y", "--policy", "tally[goal=decide]"
        mesh.command("experiment", "start", "second", *second)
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
