"""The demonstration shop in containers, with an agent killed midway."""

import json
import re
from collections import Counter

from live_support import call
from support import until
from system.containers import SYSTEM

pytestmark = SYSTEM

SITES = ("berlin", "lima", "osaka")


def test_the_shop_certifies_the_right_headline_and_its_logs_add_up(shop, tmp_path):
    def status(site):
        return until(lambda: call(port, "GET", f"/{site}/status"))

    shop.compose("up", "--detach")
    port = int(shop.compose("port", "shop", "8000").rpartition(":")[2])
    until(lambda: status("lima")["choices"] > 200)
    before = status("lima")
    assert before["pending"] > 0 and not before["decided"]
    shop.compose("kill", "lima")
    shop.compose("start", "lima")
    assert status("lima")["choices"] >= before["choices"]

    until(lambda: all(status(site)["decided"] for site in SITES))
    until(lambda: "came back" in shop.compose("logs", "visitors"))
    said = shop.compose("logs", "visitors")
    seen = {what: int(n.replace(",", "")) for n, what in re.findall(r"(\d[\d,]*) ([a-z ]+)", said)}
    assert "shipping is certified at every site" in said
    assert seen["came back"] > 100 and seen["got the fallback"] > 0
    assert seen["saw another headline"] == 0
    late = sum(status(site)["ignored_rewards"]["late"] for site in SITES)

    summary = json.loads(shop.compose("run", "--rm", "-T", "operator", "stop", "--json"))
    until(lambda: not {*SITES} & {*shop.compose("ps", "--services").split()})
    shop.compose("cp", "coordinator:/work", tmp_path / "work")
    assert (summary["best_arm"], summary["decided"]) == ("shipping", True)
    check_logs(tmp_path / "work/decisions", summary)
    rewarded = sum(counts["rewarded"] for counts in summary["rewards"].values())
    assert late > 0 and rewarded + late == seen["bought"]


def check_logs(folder, summary):
    """Every choice is in the logs once, with the outcome under which the result counts it."""
    lines = [
        json.loads(line)
        for file in folder.glob("*/*.jsonl")
        for line in file.read_text().splitlines()
    ]
    assert len({line["id"] for line in lines}) == len(lines)
    outcomes = Counter((line["arm"], line["outcome"]) for line in lines)
    for arm, counts in summary["rewards"].items():
        assert counts["served"] == sum(line["arm"] == arm for line in lines) > 0
        assert counts["rewarded"] == outcomes[arm, "rewarded"] > 0
        assert counts["defaulted"] == outcomes[arm, "defaulted"] > 0
        assert counts["pending"] == outcomes[arm, "unsettled"]

    counted = [line for line in lines if line["counted"]]
    assert len({line["key"] for line in counted}) == len(counted)
    periods = [json.loads(file.read_text()) for file in folder.glob("*/periods/*.json")]
    in_evidence = {(each["epoch"], each["period"]) for each in periods if each["counted"]}
    by_site = Counter(
        line["site"] for line in counted if (line["epoch"], line["period"]) in in_evidence
    )
    assert by_site == summary["site_requests"] and by_site.total() == summary["requests"]
