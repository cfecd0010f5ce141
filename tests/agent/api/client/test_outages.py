"""A client whose sidecar is away goes on answering, and loses or repeats nothing unannounced."""

import json
import socket
import threading
from asyncio import to_thread

import pytest
from client_support import FAULTS, SHOP, proxied, visitor_with
from http_support import alone, start_experiment
from live_support import send
from support import eventually, free_port

from meshbandit import Client, InputError, RunError
from meshbandit._api.client import session
from meshbandit._base import Stub, Tickets
from meshbandit._mesh.messages import ChangeRollout, EndExperiment, RetireArm


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(session, "_RETRY_SECONDS", 0.02)


async def heard(client):
    """As it would be within a second."""
    await to_thread(client._session.refresh, client._session.begin_call())


@pytest.mark.parametrize("fault", FAULTS)
async def test_it_serves_the_tickets_arm_or_the_control_and_each_event_counts_once(tmp_path, fault):
    def visit():
        assert client.track(key, "purchase", 1) and client.track(key, "purchase", 1)
        assert all(client.track(key, "purchase", 10, id="order") for _ in "12")
        own = client.choose(key, ticket=first.ticket)
        assert (own.arm, own.ticket, own.counted) == ("blue", first.ticket, False)
        stale = Tickets(b"", "an earlier run").write(key, {0: Stub(0, 0, 0, 0, 1, 1, 1, 0).pack()})
        void = (key, None), (key, "forged"), (key, stale), (key + "'s twin", first.ticket)
        for other, ticket in void:
            if fault != "die" or other == key:
                choice = client.choose(other, ticket=ticket)
                assert (choice.arm, choice.ticket) == ("red", ticket)
        assert client.choose(key, among=["green"], ticket=first.ticket).arm == "green"

    async with proxied(tmp_path) as (served, proxy, client):
        live = served.routes.live
        key, first = visitor_with(live, "blue")
        await proxy.fail(fault)
        client._session.timeout = 0.2 if fault in ("hang", "dribble") else 60
        await to_thread(visit)
        assert client.held == 4
        if fault in ("hang", "dribble"):
            assert sum(each.startswith(b"POST") for each in proxy.requests) <= 1, "one call waits"
        client._session.timeout = 60
        await proxy.fail(None)
        await eventually(lambda: not client.held)
        events = live.status()["events"]["purchase"]
        assert (events["counted"], events["total"], client.dropped) == (3, 12, {})
        assert (await to_thread(client.choose, "new")).counted


@pytest.mark.parametrize("metric", [None, "reward[range=0:9]"])
async def test_a_reward_whose_answer_was_lost_is_not_taken_for_a_further_one(tmp_path, metric):
    settings = SHOP | {"metric": metric, "segment": None}
    async with proxied(tmp_path, settings) as (served, proxy, client):
        live = served.routes.live
        await eventually(lambda: live.status()["shares"])
        choices, left_out = {key: live.choose(key) for key in "abc"}, []
        sampler = live._run.by_name["default"].tracker.sampler
        sampler.on_left_out = lambda pick, cause, amount: left_out.append(cause)
        await proxy.fail("refuse")
        local = await to_thread(client.choose, "c", ticket=choices["c"].ticket)
        await proxy.fail("die")
        assert await to_thread(client.reward, choices["a"].id, 1)
        assert await to_thread(client.reward_key, "b", 1)
        assert await to_thread(client.reward, local.id, 1)
        await proxy.fail(None)
        await eventually(lambda: not client.held)
        status = live.status()
        if metric:
            assert status["events"]["reward"]["total"] == 3
        else:
            assert sum(each["rewarded"] for each in status["rewards"].values()) == 3
            assert left_out == []
            assert not await to_thread(client.reward_key, "b", 1)
            assert left_out == ["further"]


async def test_an_event_from_before_a_visitors_first_choice_does_not_count_for_it(
    tmp_path, monkeypatch
):
    async with proxied(tmp_path) as (served, proxy, client):
        monkeypatch.setattr(client._session, "_take_turn", lambda: False)
        await proxy.fail("503")
        assert (await to_thread(client.choose, "7")).arm == "red"
        await to_thread(client.track, "7", "purchase", 50)
        await proxy.fail(None)
        assert (await to_thread(client.choose, "7")).counted and not client.held
        status = served.routes.live.status()
        assert (status["events"], status["unmatched_events"]) == ({}, {"purchase": 1})


async def test_it_obeys_retirements_pauses_and_the_end(tmp_path):
    async def after(command, **fields):
        await proxy.fail(None)
        await send(served.coordinator, command)
        await heard(client)
        await proxy.fail("refuse")
        return [
            (await to_thread(client.choose, key, ticket=choice.ticket, **fields)).arm
            for key, choice in visitors
        ]

    async with proxied(tmp_path) as (served, proxy, client):
        visitors = [visitor_with(served.routes.live, arm) for arm in ("green", "blue")]
        assert await after(RetireArm("blue")) == ["green", "red"]
        with pytest.raises(InputError, match="not retired"):
            await to_thread(client.choose, "7", among=["blue"])
        pause = ChangeRollout("default", is_paused=True)
        assert await after(pause) == ["red", "red"]
        assert await after(pause, among=["green"]) == ["green", "green"]
        assert served.routes.live.choose("7", among=["green"]).arm == "green"
        end = EndExperiment("default", ["green", "device=phone:red"])
        assert await after(end) == ["green", "green"]
        assert await after(end, context={"device": "phone"}) == ["red", "red"]


async def test_it_learns_by_itself_that_a_guardrail_has_stopped_an_arm(tmp_path):
    settings = SHOP | {"guardrail": "errors[minimize,margin=0.1,window=0.1]", "reward_window": 0.2}
    async with proxied(tmp_path, settings) as (served, proxy, client):
        live, keys = served.routes.live, map(str, range(10**6))
        key, first = visitor_with(live, "blue")

        def is_known():
            for _, each in zip(range(5), keys, strict=False):
                live.track(each, "errors", live.choose(each).arm == "blue")
            return client._session.catalog.experiments["default"].stopped

        await eventually(is_known)
        await proxy.fail("refuse")
        assert (await to_thread(client.choose, key, ticket=first.ticket)).arm == "red"


async def test_with_no_control_it_serves_an_arm_that_is_not_retired(tmp_path):
    async with proxied(tmp_path, {"policy": ["split"]}) as (served, proxy, client):
        await send(served.coordinator, RetireArm("red"))
        await heard(client)
        await proxy.fail("refuse")
        choice = await to_thread(client.choose)
        assert choice.arm == "green" and not await to_thread(client.reward, choice.id, 1)


async def test_it_says_what_it_drops(tmp_path, caplog):
    async with proxied(tmp_path, max_held=2) as (served, proxy, client):
        await start_experiment(served, "strict", arm_names=["x", "y"], clip=False)
        choice = served.routes.live.choose(experiment="strict")
        await proxy.fail("refuse")
        assert await to_thread(client.reward, choice.id, 5)
        assert [await to_thread(client.track, "7", "click") for _ in "123"] == [True, False, False]
        await proxy.fail(None)
        await eventually(lambda: not client.held)
        await proxy.fail("refuse")
        await to_thread(client.track, "7", "purchase")
        client.close(0)
        assert client.dropped == {"click": 2, "reward": 1, "purchase": 1}
    for words in "2 are held already", "outside the range", "client closed", "2 of 'click'":
        assert words in caplog.text


def test_one_that_never_reached_its_sidecar_needs_to_be_told_the_control():
    with Client(f"127.0.0.1:{free_port()}", controls={"checkout": "classic"}) as client:
        choice = client.choose("7", experiment="checkout", ticket="as it was")
        assert (choice.arm, choice.ticket) == ("classic", "as it was")
        with pytest.raises(RunError, match="controls="):
            client.choose("7")


def test_no_call_waits_for_a_lookup_of_the_host(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait() and [])
    with Client("http://localhost:1", timeout=0.01, controls={"default": "a"}) as client:
        assert client.choose().arm == "a"
    released.set()


@pytest.mark.parametrize("path", ["/choose", "/ofrep/v1/evaluate/flags/default"])
async def test_a_sidecar_that_stalled_counts_no_visitor_whose_caller_gave_up(tmp_path, path):
    body = json.dumps({"context": {"targetingKey": "7"}})
    request = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )
    async with alone(tmp_path) as (served, _):
        with socket.create_connection(("127.0.0.1", int(served.url.rpartition(":")[2]))) as caller:
            caller.sendall(request.encode())  # The sidecar's loop is this one, and stands still.
        errors = served.routes.request_metrics.errors
        await eventually(
            lambda: errors.collect()[0].samples or served.routes.live.status()["choices"]
        )
        assert served.routes.live.status()["choices"] == 0
