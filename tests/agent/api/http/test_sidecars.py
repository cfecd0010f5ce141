"""A live run as it is deployed: a coordinator and three sidecars, each a process of its own."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier, BrokenBarrierError

import pytest
from live_support import ARMS, MEANS, SITES, call
from support import cli, free_port, until

CHOICES_PER_TURN = {"north": 10, "south": 3, "west": 1}


class Application:
    """Reports a reward some choices later, one in ten twice, and one in twenty never."""

    def __init__(self, site, turns):
        self.site, self.port, self._turns = site, free_port(), turns
        self.acknowledged, self.dropped, self.ids = Counter(), 0, set()

    def ask(self, *request):
        return until(lambda: call(self.port, *request))  # As a client does, it tries again.

    def run(self):
        draw, late = random.Random(self.site), []
        with suppress(BrokenBarrierError):
            while True:
                self._turns.wait()
                for _ in range(CHOICES_PER_TURN[self.site]):
                    self._visit(draw, late)

    def _visit(self, draw, late):
        choice = self.ask("POST", "/choose")
        assert choice["id"] not in self.ids
        self.ids.add(choice["id"])
        if draw.random() < 0.05:
            self.dropped += 1
        else:
            late.append({**choice, "value": int(draw.random() < MEANS[self.site][choice["arm"]])})
        if len(late) > 2 * CHOICES_PER_TURN[self.site]:
            reward = late.pop(draw.randrange(len(late)))
            self.acknowledged[reward["arm"]] += self.ask("POST", "/reward", reward)["accepted"]
            if draw.random() < 0.1:
                assert self.ask("POST", "/reward", reward) == {"accepted": False}


@pytest.mark.system
def test_three_sidecars_certify_the_global_best_although_one_is_killed(tmp_path, start):
    url, turns = f"tcp://127.0.0.1:{free_port()}", Barrier(len(SITES))
    applications = north, *_ = [Application(site, turns) for site in SITES]
    coordinator = start(
        *("coordinator", "--live", "--bind", url, "--out", "result", "--no-report"),
        *("--sites", ",".join(SITES), "--arm-names", ",".join(ARMS)),
        *("--goal", "decide", "--reward-window", 2),
    )

    def start_sidecar(each):
        flags = "--site", each.site, "--http", each.port, "--state", each.site
        return start("agent", "--join", url, *flags, MESHBANDIT_HTTP_TOKEN="")

    def statuses():
        for job in jobs:
            assert not job.done(), job.result()
        return [each.ask("GET", "/status") for each in applications]

    sidecars = [start_sidecar(each) for each in applications]
    with ThreadPoolExecutor() as pool:
        try:
            until(lambda: all(each.ask("GET", "/status")["epoch"] == 0 for each in applications))
            jobs = [pool.submit(each.run) for each in applications]
            until(lambda: statuses()[0]["rounds"] >= 1)
            assert not statuses()[0]["decided"]
            sidecars[0].kill()
            acknowledged = north.acknowledged.copy()
            sidecars[0] = start_sidecar(north)
            restored = north.ask("GET", "/status")["rewards"]
            assert all(restored[arm]["rewarded"] >= acknowledged[arm] > 0 for arm in ARMS)
            until(lambda: all(status["decided"] for status in statuses()))
        finally:
            turns.abort()
        for job in jobs:
            job.result()

    for each in applications:
        until(lambda each=each: each.ask("GET", "/status")["pending"] == 0)
        counts = each.ask("GET", "/status")["rewards"].values()
        rewarded, missing = (sum(arm[kind] for arm in counts) for kind in ("rewarded", "missing"))
        # The kill may have come between storing one reward and acknowledging it.
        assert 0 <= rewarded - each.acknowledged.total() <= (each is north)
        assert missing >= each.dropped
        assert each.ask("POST", "/choose")["arm"] == "green"
    assert north.dropped > 0 and len(north.ids) > 5 * len(applications[-1].ids)

    collected = json.loads(cli("collect", "--join", url, "--json").stdout)
    assert (collected["status"], collected["decided"]) == ("running", True)
    assert cli("stop", "--join", url).returncode == 0
    assert [process.wait() for process in (coordinator, *sidecars)] == [0] * 4
    summary = json.loads((tmp_path / "result" / "summary.json").read_text())
    assert (summary["status"], summary["best_arm"], summary["decided"]) == (
        "complete",
        "green",
        True,
    )
    assert not any("Traceback" in process.stderr for process in (coordinator, *sidecars))
