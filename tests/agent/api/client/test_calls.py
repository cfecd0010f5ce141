"""A client whose sidecar is there behaves as the agent does."""

import inspect
import ssl
import subprocess
import sys
from asyncio import gather, to_thread
from datetime import datetime
from decimal import Decimal
from math import inf, nan

import numpy as np
import pytest
from client_support import SHOP, Proxy, proxied
from http_support import alone, answer, program, start_experiment
from support import eventually

from meshbandit import Client, InputError, LiveAgent, MeshbanditError, RunError
from meshbandit._base import limits


@pytest.mark.parametrize("name", ["choose", "track", "reward", "reward_key"])
def test_the_signatures_are_the_agents(name):
    assert inspect.signature(getattr(Client, name)) == inspect.signature(getattr(LiveAgent, name))


def test_importing_it_loads_nothing_heavy():
    program = "import sys, meshbandit.openfeature; meshbandit.Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "meshbandit._api.client" in loaded
    assert {"numpy", "zmq", "aiohttp", "cryptography"}.isdisjoint(loaded)


async def test_answers_and_errors_are_the_agents(tmp_path):
    def outcome(call, source):
        try:
            return call(source)
        except MeshbanditError as error:
            return type(error), str(error)

    async with proxied(tmp_path) as (served, _, client):
        live = served.routes.live
        await start_experiment(served, "plain", arm_names=["x", "y"], clip=False)
        choice = await to_thread(client.choose, np.str_("7"), experiment="plain")
        again = live.choose("7", experiment="plain")
        assert (choice, choice.ticket, choice.is_repeat) == (again, again.ticket, False)
        for number, call in enumerate(
            [
                lambda it: it.choose(),
                lambda it: it.choose(7),
                lambda it: it.choose("\ud83d"),
                lambda it: it.choose("7", experiment="plane"),
                lambda it: it.choose("7", among=[]),
                lambda it: it.choose("7", among="red"),
                lambda it: it.choose("7", among=[3]),
                lambda it: it.choose("7", among=iter(["reed"])),
                lambda it: it.choose("7", context="phone"),
                lambda it: it.track("7", "purchase", nan),
                lambda it: it.track("7", "purchase", "1"),
                lambda it: it.track("7", "purchase", id=""),
                lambda it: it.reward(None, 1),
                lambda it: it.reward("", 1),
                lambda it: it.reward("nobody's", 1),
                lambda it: it.reward(choice.id, 2),
                lambda it: it.reward(choice.id, 1, event_id=""),
                lambda it: it.reward_key("stranger", 1, experiment="plain"),
            ]
        ):
            expected = outcome(call, live)
            assert isinstance(expected, tuple), number
            assert await to_thread(outcome, call, client) == expected, number
        for call in lambda it: it.reward(choice.id, inf), lambda it: it.choose(experiment=3):
            assert (await to_thread(outcome, call, client))[0] is outcome(call, live)[0]
        assert [await to_thread(client.reward, choice.id, 1) for _ in "12"] == [True, False]
        assert not await to_thread(client.track, "stranger", "purchase")
        client.close()
        with pytest.raises(RunError, match="closed"):
            client.choose("7")


async def test_no_context_or_ticket_fails_a_request(tmp_path):
    context = {"device": np.str_("phone"), "spend": Decimal(5), 3: 4, "at": datetime.now()}
    context |= {"\ud83d": "\ud83d", "n": nan} | {f"note-{n}": "x" * 200 for n in range(1_000)}
    settings = {"arm_names": ["x", "y"], "segment": ["device=phone"], "covariates": ["spend"]}
    async with proxied(tmp_path) as (served, proxy, client):
        await start_experiment(served, "new", policy=["split"], **settings)
        for key, ticket in enumerate([3, "\ud83d", "x" * 100_000, "forged"]):
            fields = {"experiment": "new", "context": context, "ticket": ticket}
            assert (await to_thread(client.choose, str(key), **fields)).counted
        assert not served.routes.live.status("new")["odd_contexts"]
        await to_thread(client.choose, "7", context=context)
        assert b"note" not in [each for each in proxy.requests if b"/choose" in each][-1]


async def test_threads_share_kept_connections_and_notice_when_those_are_closed(tmp_path):
    def visit(name):
        for key in (f"{name}-{number}" for number in range(20)):
            choice = client.choose(key)
            assert choice.counted and client.choose(key) == choice
            assert client.track(key, "purchase", 2)

    async with proxied(tmp_path) as (served, proxy, client):
        await gather(*(to_thread(visit, name) for name in "abcd"))
        assert proxy.connections <= 5
        await proxy.hang_up()
        await to_thread(visit, "e")
        status = served.routes.live.status()
        assert (status["choices"], status["events"]["purchase"]["total"]) == (100, 200)


async def test_the_clients_own_ids_take_no_room_from_a_visitors(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EVENT_IDS", 3)

    def buy():
        client.choose("7")
        assert all(client.track("7", "purchase", id=f"order-{n}") for n in range(2))
        assert all(client.track("7", "purchase") for _ in range(10))
        assert client.track("7", "purchase", id="order-2") and client.track("7", "purchase")
        assert not client.track("7", "purchase", id="order-0")
        with pytest.raises(InputError, match="3 events with an id"):
            client.track("7", "purchase", id="order-3")
        tries = [client.track("7", "purchase", id=f"{n}~retry") for n in "abcada"]
        assert tries == [True, True, True, False, True, True], "only the latest are kept"

    async with proxied(tmp_path) as (_, _, client):
        await to_thread(buy)


async def test_the_token_comes_from_the_argument_or_the_environment(tmp_path, monkeypatch):
    def choose(**options):
        with Client(served.url, timeout=60, **options) as client:
            return client.choose()

    (tmp_path / "token").write_text("secret")
    async with alone(tmp_path, token_file=tmp_path / "token") as (served, _):
        with pytest.raises(RunError, match="needs its token"):
            await to_thread(choose)
        assert (await to_thread(choose, token="secret\n")).counted
        monkeypatch.setenv("MESHBANDIT_HTTP_TOKEN", "secret")
        assert (await to_thread(choose)).counted


async def test_it_reaches_a_tls_proxy_only_if_it_trusts_the_certificate(tmp_path, monkeypatch):
    def is_counted():
        url = proxy.url.replace("http", "https")
        with Client(url, timeout=60, controls={"default": "red"}) as client:
            return [client.choose().counted for _ in range(3)]

    make = "req -x509 -newkey ed25519 -nodes -subj /CN=proxy -addext subjectAltName=IP:127.0.0.1"
    files = "-out", tmp_path / "certificate", "-keyout", tmp_path / "key"
    subprocess.run([program("openssl"), *make.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*files[1::2])
    async with alone(tmp_path) as (served, _):
        await (proxy := Proxy(served.url, tls)).listen()
        assert await to_thread(is_counted) == [False] * 3
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
        assert await to_thread(is_counted) == [True] * 3 and proxy.connections <= 2
        await proxy.fail("refuse")


async def test_what_is_held_at_pythons_exit_is_still_sent(tmp_path):
    script = "import sys, meshbandit; print(meshbandit.Client(sys.argv[1]).track('7', 'purchase'))"
    async with alone(tmp_path, settings=SHOP) as (served, _):
        served.routes.live.choose("7")
        await (proxy := Proxy(served.url)).listen()
        await proxy.fail("503")
        words = [sys.executable, "-uc", script, proxy.url]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as application:
            assert await to_thread(application.stdout.readline) == b"True\n"
            await proxy.fail(None)
            assert await to_thread(application.wait) == 0
        assert served.routes.live.status()["events"]["purchase"]["counted"] == 1
        await proxy.fail("refuse")


@pytest.mark.parametrize(
    "options",
    [
        *({"url": each} for each in ("", None, "tcp://127.0.0.1:1", "http://127.0.0.1:port")),
        {"url": "http://user:secret@127.0.0.1:1"},
        {"token": "two\r\nlines"},
        {"timeout": 0},
        {"timeout": nan},
        {"max_held": -1},
        {"controls": "red"},
    ],
)
def test_wrong_settings_are_refused(options):
    with pytest.raises(InputError):
        Client(**{"url": "http://127.0.0.1:1"} | options)


async def test_the_catalog_answers_304_until_it_changes(tmp_path):
    async def fetch(tag):
        async with http.get("/catalog", headers={"If-None-Match": tag}) as response:
            return response.status, response.headers["ETag"]

    async with alone(tmp_path) as (served, http):
        _, tag = await fetch('"old"')
        assert await fetch(tag) == (304, tag)
        await start_experiment(served, "second", arm_names=["x", "y"], values="x=1,y=2")
        assert (await fetch(tag))[0] == 200
        second = (await answer(http, "GET", "/catalog"))["experiments"]["second"]
        assert (second["number"], second["arms"], second["values"]) == (1, ["x", "y"], [1, 2])


async def test_a_client_that_is_let_go_ends_its_thread(tmp_path):
    async with alone(tmp_path) as (served, _):
        session = (await to_thread(Client, served.url))._session
        await eventually(lambda: not session._thread.is_alive())
