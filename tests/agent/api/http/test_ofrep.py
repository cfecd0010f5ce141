"""OpenFeature's remote evaluation: single with the real client, bulk by the specification."""

import asyncio
import json
from urllib.parse import quote

import pytest
from http_support import alone, answer, ask, client_of, start_experiment
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode

from meshbandit._api.http import Sidecar

FLAGS = "/ofrep/v1/evaluate/flags"
SPLIT = {"policy": ["split"]}


async def evaluate(served, flag="default", key="visitor", headers=None, **attributes):
    provider = OFREPProvider(served.url, headers_factory=lambda: headers or {}, timeout=100)
    api.set_provider(provider, domain="test")
    context = EvaluationContext(key, attributes)
    with provider.session:
        details = api.get_client("test").get_string_details
        return await asyncio.to_thread(details, flag, "fallback", context)


def context_of(key, **attributes):
    return {"context": {"targetingKey": key, **attributes}}


async def test_the_client_gets_a_sticky_arm_and_what_it_needs_for_the_reward(tmp_path):
    async with alone(tmp_path, ["a", "b"], SPLIT) as (served, client):
        first, again = await evaluate(served), await evaluate(served)
        assert first == again and first.error_code is None
        assert first.value == first.variant and first.value in ("a", "b")
        assert (first.reason, first.flag_metadata["probability"]) == ("SPLIT", 0.5)
        reward = {"id": first.flag_metadata["id"], "value": 1}
        assert await answer(client, "POST", "/reward", json=reward) == {"accepted": True}
        limited = await evaluate(served, key="other", among=["b"])
        assert (limited.value, limited.reason) == ("b", "TARGETING_MATCH")
        assert limited.flag_metadata["counted"] is False
        status = await answer(client, "GET", "/status")
        assert (status["choices"], status["warnings"]) == (2, [])


@pytest.mark.parametrize("path", [f"{FLAGS}/default", FLAGS], ids=["single", "bulk"])
async def test_a_context_may_hold_anything_up_to_64_kib(tmp_path, path):
    odd = {"name": "cut \ud83d", "\ud83d": 1, "cart": [{"price": 10**400}, None], "notes": ""}
    context = {"targetingKey": "a", **odd}
    context["notes"] = "x" * (64 * 1_024 - len(json.dumps(context)))
    async with alone(tmp_path) as (served, client):
        await answer(client, "POST", path, json={"context": context})
        details = await evaluate(served, country="PE")
        assert details.error_code is None and None not in details.flag_metadata.values()
        status = await answer(client, "GET", "/status")
        assert (status["choices"], status["warnings"]) == (2, [])


async def test_the_client_reads_each_error_and_falls_back(tmp_path):
    (tmp_path / "token").write_text("secret")
    token = {"Authorization": "Bearer secret"}
    async with alone(tmp_path, token_file=tmp_path / "token") as (served, _):
        for arguments, code, text in [
            ({"flag": "other"}, ErrorCode.FLAG_NOT_FOUND, "other"),
            ({"key": None}, ErrorCode.TARGETING_KEY_MISSING, "targetingKey"),
            ({"key": "k" * 1_000}, ErrorCode.INVALID_CONTEXT, "key"),
            ({"among": ["purple"]}, ErrorCode.INVALID_CONTEXT, "purple"),
            ({"among": "red"}, ErrorCode.INVALID_CONTEXT, "among"),
            ({"note": "x" * 66_000}, ErrorCode.GENERAL, "65,600 bytes"),
            ({"headers": {}}, ErrorCode.GENERAL, "unauthorized"),
        ]:
            details = await evaluate(served, **{"headers": token, **arguments})
            assert (details.value, details.error_code) == ("fallback", code), arguments
            assert text in details.error_message
        assert (await evaluate(served, headers=token)).error_code is None


@pytest.mark.parametrize("path", [f"{FLAGS}/default", FLAGS], ids=["single", "bulk"])
async def test_failures_have_the_statuses_and_bodies_of_the_specification(tmp_path, path):
    async def failure(client, **request):
        status, body = await ask(client, "POST", path, **request)
        assert body.pop("errorDetails")
        assert body.pop("key", None) == (None if path == FLAGS else "default")
        return status, body.pop("errorCode"), body

    async with alone(tmp_path) as (_, client):
        for body, code in [
            (b"{", "PARSE_ERROR"),
            (b"[]", "PARSE_ERROR"),
            (b"", "TARGETING_KEY_MISSING"),
            (b'{"context": {"targetingKey": ""}}', "TARGETING_KEY_MISSING"),
            (b'{"context": {"targetingKey": "\\ud83d"}}', "INVALID_CONTEXT"),
            (b'{"context": {"targetingKey": "\xf0\x9f"}}', "PARSE_ERROR"),
            (b"[" * 60_000, "PARSE_ERROR"),
            (b'{"context": []}', "INVALID_CONTEXT"),
            (b'{"context": {"targetingKey": 1}}', "INVALID_CONTEXT"),
        ]:
            assert await failure(client, data=body) == (400, code, {})
    async with Sidecar("0", None) as unjoined, client_of(unjoined) as client:
        assert await failure(client, json=context_of("a")) == (500, "GENERAL", {})


async def test_bulk_enrols_the_key_in_every_experiment(tmp_path):
    name = "check/out é"
    async with alone(tmp_path) as (served, client):
        await start_experiment(served, name, arm_names=["x", "y"], **SPLIT)
        flags = (await answer(client, "POST", FLAGS, json=context_of("a")))["flags"]
        assert [flag["key"] for flag in flags] == ["default", name]
        for flag in flags:
            path = f"{FLAGS}/{quote(flag['key'], safe='')}"
            context = context_of("a", ticket=flag["metadata"]["ticket"])
            assert await answer(client, "POST", path, json=context) == flag
            status = await answer(client, "GET", "/status", params={"experiment": flag["key"]})
            assert status["rewards"][flag["value"]]["served"] == status["choices"] == 1


async def test_bulk_answers_304_until_the_flags_change(tmp_path):
    async def fetch(key, tag):
        headers = {"If-None-Match": f'"another", {tag}'}
        async with client.post(FLAGS, json=context_of(key), headers=headers) as response:
            return response.status, response.headers["ETag"], await response.read()

    async with alone(tmp_path) as (served, client):
        status, tag, _ = await fetch("a", '"stale"')
        assert status == 200 and await fetch("a", tag) == (304, tag, b"")
        assert (await fetch("b", tag))[0] == 200
        await start_experiment(served, "second", arm_names=["x", "y"])
        assert (await fetch("a", tag))[0] == 200
