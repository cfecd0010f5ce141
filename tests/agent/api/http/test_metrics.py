"""What the sidecar tells Prometheus."""

import asyncio
import subprocess
from itertools import count, islice, product

from http_support import alone, answer, ask, play, program, refusal, start_experiment
from live_support import send
from prometheus_client.parser import text_string_to_metric_families
from support import eventually

from meshbandit._mesh.messages import ListExperiments

ODD = 'a "b" \\ {c} é'


class Scraped:
    """Call it with a metric's name and all its labels but the site and the default experiment."""

    def __init__(self, text):
        self.text = text
        samples = [
            each for family in text_string_to_metric_families(text) for each in family.samples
        ]
        self.values = {(each.name, frozenset(each.labels.items())): each.value for each in samples}
        assert len(self.values) == len(samples)

    def __call__(self, name, **labels):
        usual = {"site": "north"} | (
            {} if name.startswith(("http_", "unmatched_")) else {"experiment": "default"}
        )
        return self.values[f"meshbandit_{name}", frozenset((usual | labels).items())]


async def scrape(client, **request):
    async with client.get("/metrics", raise_for_status=True, **request) as response:
        return Scraped(await response.text())


async def test_the_default_experiment_has_its_label_and_the_numbers_of_its_status(tmp_path):
    async with alone(tmp_path, [ODD, "plain"]) as (_, client):
        first = await scrape(client)  # With no estimates yet.
        assert (first("candidate", arm=ODD), first("choices_total", arm=ODD)) == (1, 0)
        await play(client, 20, ODD)
        status, found = await answer(client, "GET", "/status"), await scrape(client)
    served = status["rewards"][ODD]["served"]
    assert found("choices_total", arm=ODD) == served > 10
    for outcome, number in ("rewarded", served), ("clipped", 0), ("refused", 0), ("missing", 0):
        assert found("rewards_total", arm=ODD, outcome=outcome) == number
    for part in "mean", "low", "high":
        assert found(f"estimate_{part}", arm=ODD) == status["estimates"][ODD][part]
    assert (found("leader", arm=ODD), found("leader", arm="plain")) == (1, 0)
    assert (found("candidate", arm=ODD), found("rounds_total")) == (1, status["rounds"])
    assert (found("pending_choices"), found("warnings"), found("decided")) == (
        0,
        0,
        status["decided"],
    )


async def test_each_experiment_has_its_shares_gaps_and_counts(tmp_path):
    async with alone(tmp_path) as (served, client):
        await start_experiment(served, ODD, arm_names=["x", "y"], policy=["split"])
        query, named = {"params": {"experiment": ODD}}, {"experiment": ODD}
        await play(client, 1, "x", among=["x"], key="visitor", **named)
        while not (await answer(client, "GET", "/status", **query))["decided"]:
            await play(client, 10, "x", **named)
        while True:  # Until no period was counted between the two.
            before = await answer(client, "GET", "/status", **query)
            found, status = await scrape(client), await answer(client, "GET", "/status", **query)
            if before["requests"] == status["requests"]:
                break
    assert (found("decided", **named), found("decided")) == (1, 0)
    assert found("share", arm="x", **named) == status["shares"]["x"] > 0
    assert found("gap_low", arm="y", **named) == status["gaps"]["y"]["low"]
    assert found("evidence_requests", **named) == status["requests"] > 0
    assert found("requests_total", counted="true", **named) == status["counted"] > 0
    assert found("requests_total", counted="false", **named) == status["uncounted"] >= 1
    assert (found("keys", **named), found("passed_over_requests_total", **named)) == (1, 0)
    assert 0 <= found("evidence_age_seconds", **named) < 120
    done = subprocess.run([program("promtool"), "check", "metrics"], input=found.text, text=True)
    assert done.returncode == 0


async def test_a_launch_has_its_lifts_harmful_arms_and_stray_events(tmp_path):
    def play():
        for key in islice(keys, 50):
            arm = live.choose(key, context={"spend": "much"}).arm
            live.track(key, "purchase", 9 if arm == "good" else 7)
            live.track(key, "errors" if arm == ODD else "erors")
        status = live.status()
        return (
            status["decided"]
            and status["harmful"]
            and status["metrics"]["revenue"]["arms"]["good"]["lift"]
        )

    launch = {
        "policy": ["split"],
        "control": "old",
        "metric": ["revenue[event=purchase,range=0:10]"],
        "guardrail": ["errors[minimize,margin=0.3]", "crashes[minimize,margin=0.3]"],
        "covariates": ["spend"],
        "reward_window": 0.1,
        "period": 0.2,
    }
    async with alone(tmp_path, arms=[]) as (served, client):
        await start_experiment(served, "default", arm_names=["old", "good", ODD], **launch)
        live, keys = served.routes.live, map(str, count())
        await eventually(play)
        found, (status,) = (
            await scrape(client),
            (await answer(client, "GET", "/experiments"))["experiments"],
        )
        (row,) = (await send(served.coordinator, ListExperiments())).experiments
    good, named = status["metrics"]["revenue"]["arms"]["good"], {"metric": "revenue", "arm": "good"}
    for kind, part in product(("lift", "difference"), ("mean", "low", "high")):
        assert found(f"{kind}_{part}", **named) == good[kind][part]
    assert found("metric_mean", **named) == good["mean"] and found("lift_low", **named) > 0
    assert [found("harmful", metric=name, arm=ODD) for name in ("errors", "crashes")] == [1, 0]
    assert (
        found("alarm", kind="harmful", arm=ODD),
        found("safe", arm="good"),
        found("safe", arm=ODD),
    ) == (1, 1, 0)
    assert found("odd_contexts_total", attribute="spend") == status["choices"]
    assert (
        found("events_total", event="purchase", outcome="counted")
        == status["events"]["purchase"]["counted"]
        > 0
    )
    assert found("unmatched_events_total", event="erors") == status["unmatched_events"]["erors"]
    done = subprocess.run([program("promtool"), "check", "metrics"], input=found.text, text=True)
    assert done.returncode == 0
    # The page and the list tell the same, and the page tells of the harm once.
    briefing = status["progress"]["words"]["briefing"]
    assert row["verdict"] == (
        f"{briefing['verdict']}; {ODD} stopped as harmful; but crashes had no events"
    )
    assert briefing["verdict"] == "Ship good" and "'crashes' had never" in briefing["cautions"][0]
    assert "harmful" in " ".join(status["warnings"]) and "harmful" not in " ".join(
        briefing["warnings"]
    )


async def test_late_repeated_and_refused_rewards_and_the_time_to_answer(tmp_path):
    async with alone(tmp_path, settings={"reward_window": 0.5}) as (_, client):
        slow, quick = [await answer(client, "POST", "/choose") for _ in range(2)]
        accepted = [
            (await ask(client, "POST", "/reward", json={**quick, "value": value}))[1].get(
                "accepted"
            )
            for value in (2, 1, 1, 1)
        ]
        while (await answer(client, "GET", "/status"))["pending"]:
            await asyncio.sleep(0.05)
        await answer(client, "POST", "/reward", json={**slow, "value": 1})
        found = await scrape(client)
    assert accepted == [None, True, False, False]
    assert found("ignored_rewards_total", reason="late") == 1
    assert found("ignored_rewards_total", reason="repeated") == 2
    assert found("rewards_total", arm=quick["arm"], outcome="refused") == 1
    assert found("http_errors_total", route="/reward", code="out_of_range") == 1
    duration = "http_request_duration_seconds"
    assert found(f"{duration}_count", route="/reward") == 5
    assert found(f"{duration}_bucket", route="/choose", le="+Inf") == 2
    assert 0 < found(f"{duration}_sum", route="/choose") < 120
    assert found("http_connections") == 1 < found("http_connections_limit")


async def test_a_leader_that_has_died_raises_the_alarm_and_names_the_arm(tmp_path):
    def play_until(is_done, best):
        for choice in [live.choose() for _ in range(50)]:
            live.reward(choice.id, choice.arm == best)
        return is_done(live.status())

    async with alone(tmp_path, [ODD, "plain"]) as (served, client):
        live = served.routes.live
        await eventually(lambda: play_until(lambda status: status["decided"], ODD))
        assert "meshbandit_alarm" not in (await scrape(client)).text
        await eventually(lambda: play_until(lambda status: status["alarms"], best=None))
        found = await scrape(client)
    assert found("alarm", kind="contradicted", arm=ODD) == found("leader", arm=ODD) == 1


async def test_requests_that_are_turned_away_are_counted_under_their_route(tmp_path):
    (tmp_path / "token").write_text("secret")
    token = {"headers": {"Authorization": "Bearer secret"}}
    async with alone(tmp_path, token_file=tmp_path / "token") as (_, client):
        for path in "/choose", "/choose", "/nowhere", "/elsewhere":
            assert await refusal(client, "POST", path) == (401, "unauthorized")
        found = await scrape(client, **token)
    for route in "/choose", "other":
        assert found("http_errors_total", route=route, code="unauthorized") == 2
        assert found("http_request_duration_seconds_count", route=route) == 2
    assert "_created" not in found.text
