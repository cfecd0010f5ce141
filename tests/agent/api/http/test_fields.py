"""Keys, `among` and experiments as JSON fields, and fields that the sidecar does not know."""

import pytest
from http_support import alone, answer, refusal

from meshbandit._base import limits


async def warnings_of(client):
    return (await answer(client, "GET", "/status"))["warnings"]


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
    malformed, invalid = (400, "malformed"), (422, "invalid_field")
    long_key = "k" * (limits.KEY_CHARACTERS + 1)
    async with alone(tmp_path) as (_, client):
        for path, fields, expected in [
            ("/choose", {"key": ["a"]}, malformed),
            ("/choose", {"key": 1.5, "other": 1}, malformed),
            ("/choose", {"among": "red"}, malformed),
            ("/choose", {"key": long_key}, invalid),
            ("/choose", {"among": []}, invalid),
            ("/choose", {"among": ["purple"]}, invalid),
            ("/choose", {"experiment": "other"}, (404, "unknown_experiment")),
            ("/reward", {"key": True, "value": 1}, invalid),
            ("/reward", {"key": "a", "experiment": [], "value": 1}, invalid),
            ("/reward", {"key": "a", "value": 1}, (404, "unknown_choice")),
            ("/reward", {"key": "a", "experiment": "x", "value": 1}, (404, "unknown_experiment")),
        ]:
            assert await refusal(client, "POST", path, json=fields) == expected, fields
        assert await refusal(client, "GET", "/status?experiment=x") == (404, "unknown_experiment")
        assert (await answer(client, "GET", "/status"))["choices"] == 0


async def test_an_unknown_field_is_served_and_warned_of_once(tmp_path, caplog):
    async with alone(tmp_path) as (_, client):
        for _ in range(3):
            choice = await answer(client, "POST", "/choose", json={"kye": 1, "among": ["blue"]})
            reward = {**choice, "value": 1, "order": {"total": 9}, "key": {}}
            assert choice["arm"] == "blue"
            assert await answer(client, "POST", "/reward", json=reward) == {"accepted": True}
            await answer(client, "POST", "/choose?experiment=other")
        warnings = await warnings_of(client)
    assert len(warnings) == 3 and "'kye'" in warnings[0] and "did you mean 'key'?" in warnings[0]
    assert "'order'" in warnings[1] and "query of POST /choose has 'experiment'" in warnings[2]
    assert all(caplog.messages.count(warning) == 1 for warning in warnings)


async def test_any_body_at_all_gets_a_choice(tmp_path):
    async with alone(tmp_path) as (_, client):
        for body in b"", b"{}":
            await answer(client, "POST", "/choose", data=body)
        assert await warnings_of(client) == []
        for body in b"key=a", b"[1]", b"null", b"\xff", b'{"key": "a"', b"[" * 4_000:
            await answer(client, "POST", "/choose", data=body)
        (warning,) = await warnings_of(client)
        assert "not a JSON object" in warning


async def test_the_warnings_are_bounded_in_number_and_length(tmp_path):
    async with alone(tmp_path) as (_, client):
        for number in range(30):
            await answer(client, "POST", "/choose", json={f"{number}\n" * 500: 1})
        warnings = await warnings_of(client)
    assert len(warnings) == 21 and "further unknown fields" in warnings[-1]
    assert all(len(warning) < 200 and "\n" not in warning for warning in warnings)
