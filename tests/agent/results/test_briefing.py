"""What the person who decides is told, of answers from split's own evidence."""

import json
import subprocess

import pytest
from answer_support import answer_with
from briefing_support import (
    CONVERSION,
    ERRORS,
    PHONE,
    REVENUE,
    hostile,
    launched,
    shop,
    status_of,
)
from msgspec.structs import replace

from meshbandit._config import Margin, Metric, Scale
from meshbandit._mesh.messages import EventCounts
from meshbandit._results import Counts, Estimate, Gap, Wording, briefing_of, count_cells, from_json
from meshbandit._results.answer import LIVE

SELLS = (0.10, 0.13, 0.14)
UNKNOWN = ("Wait: no data", "Wait: too few requests")
PHONES_DIFFER = {"buy": SELLS, "segments": {PHONE: (0.15, 0.09, 0.1)}}


def brief(answer, **known):
    return briefing_of(Wording(answer, **{"experiment": "checkout", "sites": 2, **known}))


def states(table):
    return {row.arm: row.state for row in table.rows}


@pytest.mark.parametrize(
    ("options", "action", "verdict", "reason"),
    [
        ({"days": 0}, "wait", "Wait: no data", "No arm has an estimate"),
        ({"days": 1, "visitors": 6}, "wait", "Wait: too few requests", "Too few requests"),
        ({"buy": (0.1, 0.102, 0.05)}, "wait", "leads, but that may be chance", "not ruled out"),
        (
            {"buy": (0.1, 0.3, 0.1), "days": 2, "visitors": 2_000, "fail": (0.01,) * 3},
            "wait",
            "Wait: wallet leads, but is not shown to be safe",
            "Held: wallet is not yet shown to be within the margin of the guardrail errors.",
        ),
        ({"buy": SELLS, "days": 5}, "wait", "wallet leads, but is not certified", "asks for 7d"),
        (
            {"buy": SELLS},
            "ship",
            "Ship wallet",
            "It does not raise errors by more than the margin.",
        ),
        ({"buy": (0.12, 0.1, 0.14)}, "keep", "Keep the control, classic", "shown to beat wallet"),
        ({"fail": (0.01, 0.05, 0.05)}, "keep", "Keep the control", "the only arm that is left"),
        ({"days": 1, "serving": 0}, "wait", "Ended undecided: ", "has the best estimate"),
    ],
)
def test_the_verdict_and_why(options, action, verdict, reason):
    briefing = brief(shop(**options))
    assert briefing.action == action and verdict in briefing.verdict
    assert reason in " ".join(briefing.reasons)
    assert bool(briefing.metrics) == bool(briefing.promise) == (verdict not in UNKNOWN)


def test_a_launch_has_its_dates_lifts_guardrails_and_promise():
    answer = shop(buy=SELLS)
    briefing, wallet = brief(answer), answer.decision.metrics["revenue"].arms["wallet"].lift
    revenue, conversion, errors = briefing.metrics
    assert (
        briefing.period == "2027-01-04 09:00 to 2027-01-11 09:00 UTC, 140,000 requests at 2 sites"
    )
    row = revenue.rows[1]
    assert (row.arm, row.state, row.tone) == ("wallet", "winner", "good")
    assert (errors.rows[1].state, errors.rows[1].tone) == ("safe", "safe"), "and is no gain"
    assert row.change.estimate == f"{wallet.mean:+.1%}"
    assert row.change.interval == f"{wallet.low:+.1%} to {wallet.high:+.1%}"
    assert (row.bar.high - 0.5) / (row.bar.low - 0.5) == pytest.approx(
        wallet.high / wallet.low, 0.01
    )
    assert conversion.rows[1].mean.endswith("%") and "points" in conversion.rows[1].also.estimate
    assert "margin of 0.5 points" in errors.about and errors.heading == "difference"
    assert states(errors) == {
        "classic": "control",
        "wallet": "safe",
        "one-click": "harmful: stopped",
    }
    assert errors.rows[1].bar.high < errors.margin < errors.rows[2].bar.low
    # It sells best, and must not look like a good choice for that.
    assert (revenue.rows[2].state, revenue.rows[2].tone) == ("harmful: stopped", "stopped")
    assert "only while both were served" in briefing.small_print[0]
    assert "without the harmful one-click" in briefing.small_print[1]
    assert "at most 5%" in briefing.promise and "however often you look" in briefing.promise
    assert (
        briefing.cautions == []
        and states(brief(shop(days=1, visitors=900)).metrics[2])["wallet"] == "not yet shown"
    )


def test_a_guardrail_where_more_is_better_has_its_margin_in_percent_on_the_left():
    kept = Metric("kept", "kept", Scale(), "any", margin=Margin(0.02, is_relative=True))
    _, table = brief(launched({REVENUE: (60, SELLS), kept: (1, (0.9, 0.9, 0.8))})).metrics
    assert "2% of the control's mean, higher is better" in table.about and table.heading == "lift"
    assert table.rows[2].bar.high < table.margin < table.rows[1].bar.low < 0.5


@pytest.mark.parametrize("minimize", [False, True])
def test_with_no_control_arms_are_held_against_the_leader(minimize):
    goal = replace(REVENUE, scale=Scale(0, 100, minimize))
    answer = launched({goal: (60, (0.1, 0.13, 0.16)), CONVERSION: (1, SELLS)}, control=None)
    briefing, winner = brief(answer), "classic" if minimize else "one-click"
    (first, second, _), gap = briefing.metrics[0].rows, answer.gaps()["wallet"]
    assert (briefing.verdict, first.arm, first.bar) == (f"Ship {winner}", winner, None)
    assert float(second.change.estimate) == pytest.approx(gap.mean * (1 if minimize else -1), 0.01)
    assert second.tone == "bad" and (second.bar.low > 0.5) == minimize
    assert all(row.mean for row in briefing.metrics[1].rows)


def test_a_gap_is_shown_though_no_mean_is_known():
    """That happens when the winner is retired, and the arm that is left has beaten the others."""
    unknown = dict.fromkeys("ab", Estimate())
    answer = answer_with({"b": Gap(0.2, 0.1, 0.3)}, decided=True, decided_at=9, estimates=unknown)
    (table,) = brief(answer).metrics
    assert [(row.mean, row.change.estimate) for row in table.rows] == [("", ""), ("", "-0.200")]


def test_a_winner_within_the_tolerance_is_not_said_to_beat_anything():
    answer = answer_with({"b": Gap(0.1, -0.01, 0.2)}, decided=True, decided_at=9, tolerance=0.02)
    (reason,) = brief(replace(answer, decision=replace(answer.decision, control="b"))).reasons
    assert "beat" not in reason and "tolerance of 0.02" in reason and "cost nothing" in reason


def test_exceptions_come_with_their_command_until_they_are_served():
    command = "meshbandit experiment end checkout --serve wallet --serve device=phone:classic"
    running = brief(shop(**PHONES_DIFFER))
    assert running.exceptions.places == [
        "Where device=phone, classic is shown to beat wallet on revenue."
    ]
    assert (
        running.exceptions.command
        == brief(shop(**PHONES_DIFFER, serving=1)).exceptions.command
        == command
    )
    ended = brief(shop(**PHONES_DIFFER, serving=1, serving_instead={"device=phone": 0}))
    assert ended.serving == "Agents serve wallet from now on, but classic where device=phone."
    assert (ended.exceptions.places, ended.exceptions.command) == (running.exceptions.places, "")
    assert brief(shop(**PHONES_DIFFER), status="complete").exceptions.command == ""


@pytest.mark.parametrize(
    ("rollout", "words"),
    [
        ({}, "New traffic goes 100% to wallet."),
        ({"is_paused": True}, "It is paused, and everyone gets classic."),
        (
            {"exposure": 0.1},
            "10% of visitors take part, and the rest get classic. Those who do go 100% to wallet.",
        ),
    ],
)
def test_what_is_served_follows_the_rollout(rollout, words):
    assert brief(shop(buy=SELLS, days=7, **rollout)).serving == words


def test_a_shell_passes_every_name_of_the_command_on_as_it_is():
    answer, name = hostile(), "a'b\" ; * ~ !! \\ $HOME"
    briefing = brief(answer, experiment=name)
    script = f"meshbandit() {{ printf '%s\\n' \"$@\"; }}; {briefing.exceptions.command}"
    words = subprocess.check_output(["sh", "-c", script], encoding="utf-8").splitlines()
    ((place, arm),) = answer.decision.exceptions.items()
    assert words[2:] == [name, "--serve", answer.best_arm, "--serve", f"{place}:{arm}"]
    assert "\u202b" not in json.dumps(briefing.reasons, ensure_ascii=False)


@pytest.mark.parametrize(("order", "is_notable"), [(101, False), (150, True), (-40, True)])
def test_clipping_is_remarked_on_when_it_matters(order, is_notable):
    goal = replace(REVENUE, scale=Scale(-20, 100))
    answer = launched({goal: (order, SELLS)}, days=2)
    cautions = " ".join(brief(answer).cautions)
    assert ("Values of revenue outside -20 to 100 were clipped" in cautions) == is_notable
    if is_notable:
        unclipped = float(cautions.split("would be ")[1].split()[0])
        assert unclipped == pytest.approx(order * SELLS[0], rel=0.1)


@pytest.mark.parametrize("scale", [Scale(minimize=True), Scale(0, 900, True, threshold=200)])
def test_a_guardrail_whose_event_never_comes_is_not_quietly_safe(scale):
    typo = replace(ERRORS, event="eror", scale=scale, combine="max")
    briefing = brief(
        launched({REVENUE: (60, SELLS), typo: (1, (0, 0, 0))}),
        unmatched_events={"error": 7, "view": 9},
    )
    (caution,) = briefing.cautions
    assert briefing.action == "ship" and "'eror' had never been seen" in caution
    assert "not as 'error'" in caution and "looks safe" in caution
    assert states(briefing.metrics[1])["wallet"] == "safe, but no events"
    assert briefing.small_print[-1].endswith("no experiment took: view 9, error 7.")


def test_a_long_tail_runs_off_the_axis_and_every_estimate_stays_on_it():
    answer = launched({CONVERSION: (1, (0.01, 0.02, 0.015))}, days=1, visitors=20_000)
    lift = answer.decision.metrics["conversion"].arms["wallet"].lift
    bars = [row.bar for row in brief(answer).metrics[0].rows[1:]]
    assert lift.high > 3 * lift.mean and bars[0].high == 1 and 0.65 < bars[0].mean < 1


def test_a_whole_log_has_visitors_and_no_command():
    whole = replace(LIVE, horizon=100, counted_whole=True, ran_out=False)
    briefing = brief(shop(**PHONES_DIFFER), basis=whole, status="complete", experiment="default")
    assert briefing.title == "A test of classic, wallet, one-click"
    assert briefing.period == "Whole log of 140,000 visitors at 2 sites"
    assert briefing.exceptions.places and not (briefing.exceptions.command or briefing.serving)
    assert "one-click must not ship" in briefing.reasons[1] and "often" not in briefing.promise


def test_of_many_arms_the_best_are_shown_with_the_control():
    arms = [f"arm-{place}" for place in range(40)]
    chances = [0.01 + 0.02 * place for place in range(40)]
    briefing = brief(launched({CONVERSION: (1, chances)}, arms=arms, days=1))
    shown = list(states(briefing.metrics[0]))
    assert (len(shown), shown[0], shown[-1]) == (30, "arm-0", "arm-39")
    assert "leave out the 10 arms" in briefing.small_print[0]


def test_a_visitor_who_bought_nothing_is_not_missing():
    rewards = from_json(status_of(shop(days=0)), Counts).rewards
    assert count_cells(rewards)["wallet"] == {"served": "9,000"}
    rewards["classic"] = replace(rewards["classic"], defaulted=8_000)
    assert [each["left out"] for each in count_cells(rewards).values()] == ["222", "0", "0"]


def test_many_late_events_are_a_caution():
    answer, events = (
        shop(buy=SELLS),
        {"purchase": EventCounts(900, 100), "error": EventCounts(99, 1)},
    )
    (caution,) = brief(answer, events=events).cautions
    assert caution.startswith("100 of 1,000 events 'purchase' came after their window")
