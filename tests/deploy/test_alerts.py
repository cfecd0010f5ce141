"""Each Prometheus alert fires when it should and not otherwise, as promtool evaluates it."""

import re
import subprocess

import yaml
from http_support import program
from support import ROOT

from meshbandit._api.http import metrics

ALERTS = ROOT / "deploy/prometheus/alerts.yml"
RULES = {
    rule["alert"].removeprefix("Meshbandit"): rule
    for group in yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]
}
MINUTES = 400

# A healthy site, with a sample a minute. "1" stays at 1, and "+60" grows by 60 a minute.
HEALTHY = {
    'up{job="meshbandit",instance="berlin:8080"}': "1",
    'neighbour_connected{neighbour="lima"}': "1",
    "lost_writes{}": "0",
    'http_request_duration_seconds_bucket{route="/choose",le="0.001"}': "+995",
    'http_request_duration_seconds_bucket{route="/choose",le="0.1"}': "+995",
    'http_request_duration_seconds_bucket{route="/choose",le="1.0"}': "+1000",
    'http_request_duration_seconds_bucket{route="/choose",le="+Inf"}': "+1000",
    'http_request_duration_seconds_count{route="/choose"}': "+1000",
    'http_errors_total{route="/choose",code="out_of_range"}': "+10",
    'http_errors_total{route="other",code="unknown_path"}': "+500",
    'http_errors_total{route="/",code="unauthorized"}': "+500",
    "http_connections{}": "100",
    "http_connections_limit{}": "128",
    "passed_over_requests_total{EXPERIMENT}": "40",
    "failed{EXPERIMENT}": "0",
    "evicted{EXPERIMENT}": "0",
    "running{EXPERIMENT}": "1",
    "decided{EXPERIMENT}": "0",
    'leader{arm="a",EXPERIMENT}': "1",
    'leader{arm="b",EXPERIMENT}': "0",
    "evidence_age_seconds{EXPERIMENT}": "86500",
    "reward_window_seconds{EXPERIMENT}": "86400",
    'rewards_total{arm="a",outcome="rewarded",EXPERIMENT}': "+50",
    'rewards_total{arm="a",outcome="missing",EXPERIMENT}': "+950",
    'rewards_total{arm="a",outcome="defaulted",EXPERIMENT}': "+950",  # They are among the missing.
    'ignored_rewards_total{reason="late",EXPERIMENT}': "+1",
}
STALLED = {"evidence_age_seconds{EXPERIMENT}": "172800"}
LATE = {'ignored_rewards_total{reason="late",EXPERIMENT}': "+5"}
HARMFUL = {'alarm{kind="harmful",arm="b",EXPERIMENT}': "1"}
UNREWARDED = {
    'rewards_total{arm="a",outcome="rewarded",EXPERIMENT}': "50",
    'ignored_rewards_total{reason="late",EXPERIMENT}': "0",
}

# What differs from health, and then the one alert that fires, with its labels and its summary.
SITE = {"site": "berlin"}
CASES = [
    ({}, None, {}, ""),
    ({**STALLED, **LATE, "running{EXPERIMENT}": "0", "decided{EXPERIMENT}": "1"}, None, {}, ""),
    (
        {'up{job="meshbandit",instance="berlin:8080"}': "0"},
        "AgentDown",
        {"job": "meshbandit", "instance": "berlin:8080"},
        "berlin:8080 does not answer, or has not joined its mesh.",
    ),
    (
        {'neighbour_connected{neighbour="lima"}': "0"},
        "NeighbourSilent",
        {**SITE, "neighbour": "lima"},
        "berlin hears nothing from lima.",
    ),
    ({"lost_writes{}": "7"}, "WritesLost", SITE, "The journal of berlin has lost 7 writes."),
    (
        {
            'http_request_duration_seconds_bucket{route="/choose",le="0.001"}': "+980",
            'http_request_duration_seconds_bucket{route="/choose",le="0.1"}': "+980",
        },
        "SlowAnswers",
        SITE,
        "One answer in a hundred takes berlin over 100 ms.",
    ),
    (
        {"http_connections{}": "128"},
        "ConnectionsFull",
        SITE,
        "berlin is at or near its limit on HTTP connections.",
    ),
    (
        {'http_errors_total{route="/choose",code="out_of_range"}': "+60"},
        "RequestsRefused",
        SITE,
        "berlin refuses over 5% of requests.",
    ),
    (
        {'http_errors_total{route="/choose",code="unauthorized"}': "+1000"},
        "RequestsRefused",
        SITE,
        "berlin refuses over 5% of requests.",
    ),
    ({"evicted{EXPERIMENT}": "1"}, "SiteEvicted", SITE, "EXPERIMENT goes on without berlin."),
    ({"failed{EXPERIMENT}": "1"}, "ExperimentFailed", SITE, "EXPERIMENT has failed at berlin."),
    *(
        (
            {f'alarm{{kind="{kind}",arm="a",EXPERIMENT}}': "1"},
            "LeaderContradicted",
            {**SITE, "kind": kind, "arm": "a"},
            "Recent rewards of a at berlin contradict the estimate in EXPERIMENT.",
        )
        for kind in ("contradicted", "fallen")
    ),
    (
        {'alarm{kind="share_mismatch",arm="b",EXPERIMENT}': "1"},
        "ShareMismatch",
        {**SITE, "kind": "share_mismatch", "arm": "b"},
        "berlin has not served b as often as the shares of EXPERIMENT say.",
    ),
    (
        HARMFUL,
        "ArmHarmful",
        {"arm": "b"},
        "A guardrail of EXPERIMENT has shown b to be harmful, and it is no longer served.",
    ),
    ({**HARMFUL, "running{EXPERIMENT}": "0"}, None, {}, ""),
    (
        {'http_errors_total{route="/track",code="invalid"}': "+60"},
        "RequestsRefused",
        SITE,
        "berlin refuses over 5% of requests.",
    ),
    (
        {'alarm{kind="over_limit",EXPERIMENT}': "1"},
        "EvidenceBiased",
        {**SITE, "kind": "over_limit"},
        "The evidence of EXPERIMENT may be biased at berlin: over_limit.",
    ),
    (
        {'alarm{kind="decision_log",EXPERIMENT}': "1"},
        "DecisionLogFailing",
        {**SITE, "kind": "decision_log"},
        "berlin cannot write the decision log of EXPERIMENT, or has lost lines of it.",
    ),
    (
        {"passed_over_requests_total{EXPERIMENT}": "+1"},
        "RequestsPassedOver",
        SITE,
        "The evidence of EXPERIMENT leaves out recent requests of berlin.",
    ),
    (
        STALLED,
        "LearningStalled",
        SITE,
        "berlin has had no new evidence for EXPERIMENT in 2d 0h 0m 0s.",
    ),
    (
        UNREWARDED,
        "NoRewards",
        SITE,
        "berlin serves EXPERIMENT, but has had no reward for six hours.",
    ),
    (
        {
            'choices_total{arm="a",EXPERIMENT}': "+1000",
            'events_total{event="purchase",outcome="counted",EXPERIMENT}': "0",
        },
        "NoRewards",
        SITE,
        "berlin serves EXPERIMENT, but has had no reward for six hours.",
    ),
    (
        {
            'choices_total{arm="a",EXPERIMENT}': "+1000",
            'events_total{event="purchase",outcome="counted",EXPERIMENT}': "+1",
            'events_total{event="errors",outcome="counted",EXPERIMENT}': "0",
        },
        None,
        {},
        "",
    ),
    (
        {
            **UNREWARDED,  # Only 720 choices expire in the six hours.
            'rewards_total{arm="a",outcome="missing",EXPERIMENT}': "+2",
            'rewards_total{arm="a",outcome="defaulted",EXPERIMENT}': "+2",
        },
        None,
        {},
        "",
    ),
    (
        LATE,
        "RewardsLate",
        SITE,
        "Over 5% of the rewards of EXPERIMENT reach berlin after their window.",
    ),
    (
        {**STALLED, "decided{EXPERIMENT}": "1"},
        "Decided",
        {"arm": "a"},
        "EXPERIMENT has certified a, and can be ended.",
    ),
]


def series(name, values, named):
    if not name.startswith("up{"):
        name = "meshbandit_" + name.replace("{", '{site="berlin",')
    name = name.replace("EXPERIMENT", "".join(f'{label}="{text}"' for label, text in named.items()))
    steps = f"0{values}" if values.startswith("+") else f"{values}+0"
    return {"series": name, "values": f"{steps}x{MINUTES}"}


def promtool_test(changes, firing, labels, summary, experiment):
    named = {"experiment": experiment}
    expected = {
        "exp_labels": {**labels, **(named if "EXPERIMENT" in summary else {})},
        "exp_annotations": {"summary": summary.replace("EXPERIMENT", experiment)},
    }
    if firing:
        expected["exp_labels"] |= RULES[firing]["labels"]
    return {
        "interval": "1m",
        "input_series": [series(*each, named) for each in (HEALTHY | changes).items()],
        "alert_rule_test": [
            {
                "eval_time": f"{MINUTES}m",
                "alertname": rule["alert"],
                "exp_alerts": [expected] if name == firing else [],
            }
            for name, rule in RULES.items()
        ],
    }


def test_each_fault_fires_its_own_alert_and_no_other(tmp_path):
    assert {firing for _, firing, *_ in CASES} == {None, *RULES}
    tests = [promtool_test(*case, "checkout") for case in CASES]
    plan = {"rule_files": [str(ALERTS)], "evaluation_interval": "20m", "tests": tests}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(plan))
    words = [program("promtool"), "test", "rules", tmp_path / "tests.yml"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_use_only_metrics_that_exist():
    used = set(re.findall(r"meshbandit_(\w+?)(?:_bucket|_count)?\b", ALERTS.read_text()))
    assert used and used <= metrics.DESCRIPTIONS.keys()


def test_the_manual_explains_every_alert_and_metric():
    manual = (ROOT / "docs/operations.md").read_text()
    names = [*RULES, *metrics.DESCRIPTIONS]
    assert [name for name in names if not re.search(f"`(Meshbandit)?{name}`", manual)] == []
