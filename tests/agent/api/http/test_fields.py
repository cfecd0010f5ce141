"""Keys, `among` and experiments as JSON fields, and fields that the sidecar does not know."""

import json
from urllib.parse import quote

import pytest
from http_support import alone, answer, ask, refusal, start_experiment

from meshbandit._base import limits

MALFORMED = 400, "malformed"


@pytest.mark.parametrize(("first", "again"), [("a'); --\n é", "a'); --\n é"), (7, "7")])
async def test_a_key_gets_the_same_choice_and_can_be_rewarded(tmp_path, first, again):
    async with alone(tmp_path) as (_, client):
        choice = await answer(client, "POST", "/choose", json={"key": first})
        await answer(client, "POST", "/choose", json={"key": "another"})
        fields = {"key": again, "experiment": "default"}
        repeat = await answer(client, "POST", "/choose", json=fields)
        assert (repeat["id"], repeat["arm"]) == (choice["id"], choice["arm"])
        for accepted in True, False:
            receipt = await answer(client, "POST", "/reward", json={"key": first, "value": 1})
            assert receipt == {"accepted": accepted}
        status = await answer(client, "GET", "/status?experiment=default")
        assert (status["choices"], status["rewards"][choice["arm"]]["rewarded"]) == (2, 1)
        assert status["warnings"] == []


async def test_among_limits_the_arms(tmp_path):
    async with alone(tmp_path) as (_, client):
        for _ in range(6):
            assert (await answer(client, "POST", "/choose", json={"among": ["blue"]}))[
                "arm"
            ] == "blue"


async def test_a_known_field_with_a_bad_value_is_refused_and_makes_no_choice(tmp_path):
    malformed, invalid = MALFORMED, (422, "invalid_field")
    long_key = "k" * (limits.KEY_CHARACTERS + 1)
    async with alone(tmp_path) as (_, client):
        for path, fields, expected in [
            ("/choose", {"key": ["a"]}, malformed),
            ("/choose", {"key": 1.5}, malformed),
            ("/choose", {"among": "red"}, malformed),
            ("/choose", {"key": long_key}, invalid),
            ("/choose", {"among": []}, invalid),
            ("/choose", {"among": ["purple"]}, invalid),
            ("/choose", {"experiment": "other"}, (404, "unknown_experiment")),
            ("/reward", {"key": True, "value": 1}, malformed),
            ("/reward", {"key": "a", "experiment": [], "value": 1}, malformed),
            ("/reward", {"key": "a", "value": 1}, (404, "unknown_choice")),
            ("/reward", {"key": "a", "experiment": "x", "value": 1}, (404, "unknown_experiment")),
        ]:
            assert await refusal(client, "POST", path, json=fields) == expected, fields
        assert await refusal(client, "GET", "/status?experiment=x") == (404, "unknown_experiment")
        assert (await answer(client, "GET", "/status"))["choices"] == 0


async def choices_made(client):
    return [
        each["choices"] for each in (await answer(client, "GET", "/experiments"))["experiments"]
    ]


async def test_a_body_that_cannot_be_read_makes_no_choice_in_any_experiment(tmp_path):
    cut_emoji = json.dumps({"experiment": "checkout", "key": "visitor-\ud83d"}).encode()
    whole = '{"experiment": "checkout", "key": "visitor-😀"}'
    bodies = [cut_emoji, whole.encode()[:-4] + b'"}', whole.encode()[:-1], whole.encode("utf-16")]
    bodies += [b"experiment=checkout", b"[1]", b"null", b" ", b"[" * 4_000, b"{}{}"]
    bodies += [b'{"\\ud83d": 1}', b'{"\xff": 1}', b'{"key": %s}' % (b"9" * 5_000)]
    async with alone(tmp_path) as (served, client):
        await start_experiment(served, "checkout", arm_names=["x", "y"])
        for body in bodies:
            assert await refusal(client, "POST", "/choose", data=body) == MALFORMED, body
        _, refused = await ask(client, "POST", "/choose", data=cut_emoji)
        assert "cut inside a character" in refused["error"]
        assert await choices_made(client) == [0, 0]
        for body in b"", b"{}", whole.encode():
            await answer(client, "POST", "/choose", data=body)
        assert await choices_made(client) == [2, 1]


async def test_whatever_would_go_unread_is_refused_by_name_and_changes_nothing(tmp_path):
    async with alone(tmp_path) as (_, client):
        reward = {**await answer(client, "POST", "/choose"), "value": 1}
        for request, fields, words in [
            ("POST /choose", {"kye": 1}, ["kye", "key, experiment, among"]),
            ("POST /choose", {"long\n" * 5_000: 1}, ["long"]),
            ("POST /reward", {**reward, "order": 9}, ["order"]),
            ("POST /choose?experiment=other", None, ["'experiment'", "body"]),
            ("POST /reward?value=0", reward, ["'value'"]),
            ("POST /ofrep/v1/evaluate/flags?x", {"context": {"targetingKey": "a"}}, ["'x'"]),
            ("GET /status?experimnet=other", None, ["did you mean 'experiment'?"]),
            ("GET /status?experiment=default&experiment=other", None, ["more than once"]),
            ("GET /status", {"experiment": "other"}, ["no body"]),
            ("GET /experiments?experiment=other", None, ["'experiment'"]),
        ]:
            status, body = await ask(client, *request.split(), json=fields)
            text = body.get("error") or body["errorDetails"]
            assert status == 400 and all(word in text for word in words) and len(text) < 500, text
        status = await answer(client, "GET", "/status")
        assert (status["choices"], status["pending"], status["warnings"]) == (1, 1, [])


@pytest.mark.parametrize("form", ["Z\u00fcrich", "Zu\u0308rich"], ids=["composed", "decomposed"])
async def test_both_unicode_forms_of_a_name_find_one_experiment_and_one_arm(tmp_path, form):
    name, named = "Z\u00fcrich", {"experiment": form}
    async with alone(tmp_path) as (served, client):
        await start_experiment(served, name, arm_names=[name, "Bern"])
        fields = {"key": "a", **named}
        choice = await answer(client, "POST", "/choose", json={**fields, "among": [form]})
        assert choice["arm"] == name
        assert (await answer(client, "POST", "/reward", json={**fields, "value": 1}))["accepted"]
        context = {"context": {"targetingKey": "b", "among": [form]}}
        flag = await answer(client, "POST", f"/ofrep/v1/evaluate/flags/{quote(form)}", json=context)
        assert (flag["key"], flag["value"]) == (form, name)
        assert (await answer(client, "GET", "/status", params=named))["experiment"] == name
        live = served.routes.live
        assert live.choose("c", experiment=form, among=[form]).arm == name
        assert live.reward_key("c", 1, experiment=form)
        assert live.status(form)["choices"] == 3
