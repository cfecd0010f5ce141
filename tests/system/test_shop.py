"""The shop in containers: a launch decision and a rollout at once, with an agent killed midway."""

import json
import runpy
import time
from types import SimpleNamespace

import pandas as pd
import pytest
from live_support import call
from support import ROOT
from system.containers import SYSTEM, docker, inspect, wait_for

pytestmark = SYSTEM

SITES = ("berlin", "lima", "osaka")
AUDIT = runpy.run_path(str(ROOT / "examples/audit/recompute.py"))
ROLLOUT = "headline --arm-names plain,shipping --control plain --exposure 1%"
REVENUE = "revenue[event=purchase,range=0:80]"


class Operator:
    def __init__(self, shop):
        self._shop = shop
        token = shop.compose("exec", "berlin", "cat", "/secret/http-token")
        self._headers = {"Authorization": f"Bearer {token}"}
        self._ports = {site: self._port(site) for site in SITES}

    def _port(self, site):
        return int(self._shop.compose("port", site, "8080").rpartition(":")[2])

    def run(self, command):
        """A change takes effect between its start and its end, by the containers' clock too."""
        start = time.time()
        output = self._shop.compose("run", "--rm", "-T", "--no-deps", "operator", *command.split())
        return SimpleNamespace(start=start, end=time.time(), output=output)

    def status(self, site, experiment="default"):
        path = f"/status?experiment={experiment}"
        return wait_for(lambda: call(self._ports[site], "GET", path, headers=self._headers))

    def wait_for_more(self, count, field, site="berlin"):
        """Of the headline's requests."""
        enough = self.status(site, "headline")[field] + count
        wait_for(lambda: self.status(site, "headline")[field] >= enough)

    def kill_and_restart(self, site):
        docker("kill", container := self._shop.container(f"{site}-1"))
        self.wait_for_more(80, "choices")
        docker("start", container)
        self._ports[site] = self._port(site)
        self.wait_for_more(5, "choices", site)


def test_the_shop_decides_on_revenue_and_rolls_out_a_headline_across_a_kill(shop, tmp_path):
    shop.compose("up", "--detach", "shop")
    operator = Operator(shop)
    operator.run(f"experiment start {ROLLOUT} --metric {REVENUE}")
    operator.run("experiment pause default")  # Or a slow ramp would let it decide before the kill.
    shop.compose("up", "--detach", "--no-deps", "visitors")
    operator.wait_for_more(200, "held_out")
    wait_for(lambda: any(operator.status(site, "headline")["choices"] for site in SITES))
    ramp = operator.run("experiment set headline --exposure 1")
    operator.run("experiment resume default")

    wait_for(lambda: operator.status("lima")["choices"] > 20)
    assert not operator.status("lima")["decided"]
    operator.kill_and_restart("lima")
    pause = operator.run("experiment pause headline")
    operator.wait_for_more(80, "held_out")
    resume = operator.run("experiment resume headline")
    operator.wait_for_more(50, "choices")
    wait_for(lambda: all(operator.status(site)["decided"] for site in SITES))

    shop.compose("stop", "visitors")
    assert inspect(shop.container("visitors-1"))["State"]["ExitCode"] == 0
    shop.compose("stop", *(f"{site}-shop" for site in SITES))  # They send what they still hold.
    wait_for(lambda: in_transit(operator) == 0)
    operator.run("stop")
    assert {*docker("wait", *(shop.container(f"{site}-1") for site in SITES)).split()} == {"0"}
    shop.compose("cp", "coordinator:/work", work := tmp_path / "work")

    results = [json.loads(path.read_text()) for path in work.glob("runs/**/summary.json")]
    results = {each["control"]: each for each in results}
    requests = pd.read_json(work / "visitors.jsonl", lines=True, dtype=False, precise_float=True)
    logs = [work / "decisions" / site for site in SITES]
    check_launch(results["classic"], requests)
    check_audit(results["classic"], logs)
    choices = AUDIT["read"](logs, "headline")[0]
    looks = with_own_choices(requests[requests.page == ""], choices)
    check_arms(looks, ramp, pause, resume)
    check_counts(results["plain"], looks, choices, requests)


def in_transit(operator):
    counts = [operator.status(site, "headline")["events"]["purchase"] for site in SITES]
    return sum(each["sent"] - each["received"] for each in counts)


def purchases(requests):
    """Each order and each refund once, whatever the double clicks."""
    events = requests[requests.page.isin(["buy", "refund"])].drop_duplicates(["page", "order"])
    return events.assign(amount=events.amount.where(events.page == "buy", -events.amount))


def check_launch(result, requests):
    assert (result["best_arm"], result["decided"]) == ("wallet", True)
    assert result["harmful"] == {"express": "errors"}
    assert result["metrics"]["revenue"]["arms"]["wallet"]["lift"]["mean"] > 0
    events = purchases(requests)
    assert (events.amount < 0).any() and events[events.amount > 0].key.duplicated().any()
    arms = requests[requests.page == "checkout"].set_index("key").arm
    spent = events.groupby("key").amount.sum().reindex(arms.index, fill_value=0)
    assert [*spent.groupby(arms).mean().sort_values().index] == ["classic", "wallet", "express"]


def check_audit(result, logs):
    found = AUDIT["recompute"](logs)
    assert (found["best_arm"], found["requests"]) == (result["best_arm"], result["requests"])
    assert found["gaps"] == pytest.approx({arm: gap["mean"] for arm, gap in result["gaps"].items()})
    assert {*found["metrics"]} == {"revenue", "conversion", "errors"}
    for metric, arms in found["metrics"].items():
        for arm in ("express", "wallet"):
            given = result["metrics"][metric]["arms"][arm]
            assert arms[arm]["difference"] == pytest.approx(given["difference"]["mean"])
            # There is no lift until the control's mean is shown to be above 0.
            if given["lift"] or (arm == "wallet" and metric != "errors"):
                assert arms[arm]["lift"] == pytest.approx(given["lift"]["mean"])


def with_own_choices(looks, choices):
    """Each look at the front page, with the arm that its visitor was drawn by then, if any."""
    drawn = looks.choice.map(choices.set_index("id").arm)
    return looks.assign(
        own=drawn.groupby(looks.key).ffill(),
        is_answered=~looks.choice.str.startswith("local.") & (looks.choice != ""),
    )


def check_arms(looks, ramp, pause, resume):
    is_in = looks.own.notna()
    assert looks.replica.nunique() == 6
    assert (looks[is_in].groupby("key").site.nunique() > 1).sum() > 20
    assert (looks[~is_in].arm == "plain").all()

    early = looks[looks.end < ramp.start].groupby("key").own.count() > 0
    assert 0 < early.mean() < 0.06
    assert looks[is_in].key.isin(early[~early].index).any(), "no visitor who was held out joined"
    # Who was new while the agent was away keeps the control. Every other visitor is in.
    is_running = (looks.start > ramp.end) & ((looks.end < pause.start) | (looks.start > resume.end))
    assert is_in[is_running & looks.is_answered].all()
    first = looks.drop_duplicates("key")
    left_out = first[~first.is_answered].key
    assert len(left_out) > 0 and not is_in[looks.key.isin(left_out)].any()

    before = looks[is_in & (looks.end < pause.start)]
    # A replica whose agent is slow answers by itself, and may not have heard the latest change.
    heard = looks[is_in & looks.is_answered]
    paused = heard[(heard.start > pause.end) & (heard.end < resume.start)]
    after = heard[heard.start > resume.end]
    assert (before.arm == before.own).all() and (after.arm == after.own).all()
    assert {*paused.arm} == {"plain"} and "shipping" in {*paused.own}
    assert after[after.own == "shipping"].key.isin(before.key).any()
    assert (before[~before.is_answered].arm == "shipping").any(), "no ticket stood in for the agent"


def check_counts(result, looks, choices, requests):
    assert {arm: each["served"] for arm, each in result["rewards"].items()} == dict(
        choices.arm.value_counts()
    )
    is_seen = choices.id.isin(looks.choice)
    joined = looks[looks.own.notna()].groupby("key").end.min()
    assert sorted(choices[is_seen].key) == sorted(joined.index)
    # The agent may have stored a choice and been killed before it could answer.
    unanswered = looks[~looks.is_answered]
    unseen = choices[~is_seen]
    assert (unseen.key + unseen.site).isin(unanswered.key + unanswered.site).all()

    events = purchases(requests)
    events = events[events.start > events.key.map(joined)]
    counts = result["events"]["purchase"]
    assert (counts["counted"], counts["late"]) == (len(events), 0)
    assert counts["total"] == events.amount.sum()
    assert counts["sent"] == counts["received"] > 0 and counts["repeated"] > 0
