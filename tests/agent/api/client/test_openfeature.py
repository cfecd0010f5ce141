"""Flags of each type through OpenFeature's own SDK: by our provider, and by the remote one."""

from asyncio import to_thread
from collections import Counter

import pytest
from client_support import SHOP, proxied, visitor_with
from http_support import alone, answer, start_experiment
from live_support import send
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode
from openfeature.track import TrackingEventDetails
from support import eventually

from meshbandit._mesh.messages import AddArm
from meshbandit.openfeature import Provider

DEFAULTS = {"boolean": False, "string": "?", "integer": -1, "float": -1.0, "object": {"?": 1}}
FLAGS = {
    "boolean": (None, {"true": True, "false": False}),
    "string": ('a="x",b="y"', {"a": "x", "b": "y"}),
    "integer": ("a=0,b=10", {"a": 0, "b": 10}),
    "float": ("a=1,b=2.5", {"a": 1.0, "b": 2.5}),
    "object": ('a={},b={"rows":[1,2]}', {"a": {}, "b": {"rows": [1, 2]}}),
}


def flags_over(provider):
    api.set_provider(provider, "test")
    return api.get_client("test")


async def evaluate(flags, kind, flag, key="7", **attributes):
    details = getattr(flags, f"get_{kind}_details")
    return await to_thread(details, flag, DEFAULTS[kind], EvaluationContext(key, attributes))


@pytest.mark.parametrize("way", ["agent", "client", "remote"])
async def test_each_visitor_is_counted_in_the_arm_whose_value_was_seen(tmp_path, way):
    async with proxied(tmp_path) as (served, _, client):
        live, remote = served.routes.live, OFREPProvider(served.url, timeout=60)
        flags = flags_over({"agent": Provider(live), "client": Provider(client)}.get(way, remote))
        for kind, (text, values) in FLAGS.items():
            await start_experiment(served, kind, arm_names=list(values), values=text)
            for wrong in FLAGS.keys() - {kind, "float" if kind == "integer" else kind}:
                told = {"flagType": wrong} if way == "remote" else {}
                details = await evaluate(flags, wrong, kind, "unseen", **told)
                code = ErrorCode.INVALID_CONTEXT if told else ErrorCode.TYPE_MISMATCH
                assert (details.value, details.error_code) == (DEFAULTS[wrong], code)
            seen = Counter()
            while len(seen) < 2:
                details = await evaluate(flags, kind, kind, str(seen.total()))
                assert repr(details.value) == repr(values[details.variant])
                seen[details.variant] += 1
            counts = live.status(kind)["rewards"]
            assert {arm: each["served"] for arm, each in counts.items()} == seen
        if way != "remote":
            assert repr((await evaluate(flags, "float", "integer")).value) in ("0.0", "10.0")
            (await evaluate(flags, "object", "object")).value["changed"] = True
            assert "changed" not in (await evaluate(flags, "object", "object")).value
        remote.session.close()


@pytest.mark.parametrize("way", ["agent", "client"])
async def test_contexts_tickets_events_and_errors(tmp_path, way, caplog):
    async with proxied(tmp_path, SHOP | {"values": "red=1,green=2,blue=3"}) as (served, _, client):
        live = served.routes.live
        flags = flags_over(Provider(live if way == "agent" else client))
        await start_experiment(served, "other", arm_names=["x", "y"])
        earlier = live.choose("7", experiment="other").ticket
        context = EvaluationContext("7", {"device": "phone", "ticket": earlier})
        details = await flags.get_integer_details_async("default", 0, context)
        assert details.flag_metadata["ticket"] == live.choose("7", ticket=earlier).ticket != earlier
        assert details.reason == "SPLIT" and not live.status()["odd_contexts"]

        order = TrackingEventDetails(59.0, {"id": 1041})
        for each in order, order, None, TrackingEventDetails(0):
            await to_thread(flags.track, "purchase", context, each)
        events = live.status()["events"]["purchase"]
        assert (events["counted"], events["repeated"], events["total"]) == (3, 1, 60)
        flags.track("purchase")
        assert "dropped an event 'purchase': a key must be" in caplog.text
        await to_thread(flags.track, "purchase", EvaluationContext("7", {"ticket": "forged"}))
        assert live.status()["ignored_tickets"] == {"forged": 1}

        await send(served.coordinator, AddArm("black", value="4"))
        assert (await evaluate(flags, "integer", "default", "8", among=["black"])).value == 4
        for fields, code in [
            ({"flag": "absent"}, ErrorCode.FLAG_NOT_FOUND),
            ({"key": None}, ErrorCode.TARGETING_KEY_MISSING),
            ({"among": ["purple"]}, ErrorCode.INVALID_CONTEXT),
        ]:
            details = await evaluate(flags, "integer", **{"flag": "default"} | fields, ticket="t")
            assert (details.value, details.error_code) == (-1, code)
            assert details.flag_metadata == {"ticket": "t"}


async def test_over_a_client_it_outlasts_the_sidecar(tmp_path):
    settings = SHOP | {"values": "red=1,green=2,blue=3"}
    async with proxied(tmp_path, settings) as (served, proxy, client):
        flags, (key, first) = flags_over(Provider(client)), visitor_with(served.routes.live, "blue")
        await proxy.fail("refuse")
        details = await evaluate(flags, "integer", "default", key, ticket=first.ticket)
        assert (details.value, details.reason) == (3, "STALE")
        assert details.flag_metadata["ticket"] == first.ticket
        assert (await evaluate(flags, "integer", "default", "new")).value == 1
        assert (await evaluate(flags, "integer", "unheard-of")).error_code == ErrorCode.GENERAL
        await to_thread(flags.track, "purchase", EvaluationContext(key))
        await proxy.fail(None)
        await eventually(lambda: served.routes.live.status()["events"])


async def test_the_remote_protocol_carries_tickets(tmp_path):
    async def post(path, **attributes):
        context = {"targetingKey": "7", **attributes}
        return await answer(
            http, "POST", f"/ofrep/v1/evaluate/flags{path}", json={"context": context}
        )

    async with alone(tmp_path) as (served, http):
        await start_experiment(served, "other", arm_names=["x", "y"])
        first = (await post("/default"))["metadata"]["ticket"]
        both = (await post("/other", ticket=first))["metadata"]["ticket"]
        assert len(both) > len(first)
        assert [flag["metadata"]["ticket"] for flag in (await post(""))["flags"]] == [both, both]
        for odd in 3, None, "\ud83d", "forged":
            assert (await post("/default", ticket=odd))["metadata"]["ticket"] == first
