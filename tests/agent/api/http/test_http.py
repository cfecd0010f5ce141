"""The sidecar's HTTP interface, and its guards."""

import asyncio
import json
import socket

import pytest
from http_support import alone, ask, client_of, refusal
from journal_support import refuse_writes
from live_support import ARMS
from support import cli, eventually, free_port

from meshbandit import InputError, RunError
from meshbandit._api.http import Sidecar
from meshbandit._base import limits

SECRET = "a-bearer-token"


async def test_choose_and_reward_whatever_the_content_type(tmp_path):
    async with alone(tmp_path) as (_, client):
        status, choice = await ask(client, "POST", "/choose")
        assert (
            status == 200
            and choice.keys() >= {"id", "arm", "probability", "counted"}
            and choice["arm"] in ARMS
        )
        request = {
            "data": f'{{"id": "{choice["id"]}", "value": 1}}',
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},  # As curl -d sends.
        }
        assert await ask(client, "POST", "/reward", **request) == (200, {"accepted": True})
        assert await ask(client, "POST", "/reward", **request) == (200, {"accepted": False})
        assert await ask(client, "GET", "/healthz") == (200, {"status": "ok"})
        _, status = await ask(client, "GET", "/status")
        assert status["rewards"][choice["arm"]]["rewarded"] == 1


async def test_bad_requests_get_json_errors_and_change_nothing(tmp_path):
    async def endless():
        for _ in range(100):
            yield b" " * 1_000

    async with alone(tmp_path) as (_, client):
        _, choice = await ask(client, "POST", "/choose")
        head = b'{"id": "%s", "value": ' % choice["id"].encode()
        values = [b"NaN", b"Infinity", b"1e999", b"true", b'"1"', b"null", b"[1]", b"9" * 400]
        bodies = [b"", b"{", b"[]", b"id=1&value=1", b'{"value": 1}', b'{"id": 1, "value": 1}']
        bodies += [b'{"id": "\xff", "value": 1}', b'{"more": ' + b"[" * 4_000, head + b"1}}"]
        for body in bodies + [head + value + b"}" for value in values]:
            assert await refusal(client, "POST", "/reward", data=body) == (400, "malformed"), body
        fitting = (head + b"1}").ljust(limits.HTTP_BODY_BYTES)
        for method, path, request, expected in [
            ("POST", "/reward", {"json": {"id": "0", "value": 1}}, (404, "unknown_choice")),
            ("POST", "/reward", {"json": {**choice, "value": 1.01}}, (422, "out_of_range")),
            ("POST", "/reward", {"data": fitting + b" "}, (413, "too_large")),
            ("POST", "/reward", {"data": endless()}, (413, "too_large")),
            ("POST", "/choose", {"data": fitting + b" "}, (413, "too_large")),
            ("GET", "/choose", {}, (405, "wrong_method")),
            ("POST", "/status", {}, (405, "wrong_method")),
            ("GET", "/nowhere", {}, (404, "unknown_path")),
        ]:
            assert await refusal(client, method, path, **request) == expected
        async with client.get("/reward") as response:
            assert response.headers["Allow"] == "POST"
        _, status = await ask(client, "GET", "/status")
        assert (status["choices"], status["pending"]) == (1, 1)
        assert status["rewards"][choice["arm"]]["refused"] == 1
        assert await ask(client, "POST", "/reward", data=fitting) == (200, {"accepted": True})


async def test_broken_and_stalled_requests_leave_no_traceback(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("meshbandit._api.http.messages._BODY_SECONDS", 0.05)
    head = b"POST /reward HTTP/1.1\r\nHost: localhost\r\n"
    async with alone(tmp_path) as (served, client):
        for request, status in [
            (head + b"no header\r\n\r\n", b"400"),
            (head + b"Content-Length: 9\r\n\r\n{", b"408"),
        ]:
            port = int(served.url.rpartition(":")[2])
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request)
            assert (await reader.readline()).split()[1] == status
            writer.close()
        assert (await ask(client, "GET", "/healthz"))[0] == 200
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize(
    ("version", "header", "answers"),
    [("1.1", "", 2), ("1.1", "close", 1), ("1.0", "", 1), ("1.0", "keep-alive", 2)],
)
async def test_a_connection_stays_open_only_if_its_client_wants(tmp_path, version, header, answers):
    request = "POST /choose HTTP/{}\r\nHost: localhost\r\nContent-Length: 0\r\n{}\r\n"
    async with alone(tmp_path) as (served, _):
        reader, writer = await asyncio.open_connection("127.0.0.1", int(served.url.split(":")[-1]))
        writer.write(request.format(version, header and f"Connection: {header}\r\n").encode())
        if answers == 2:
            writer.write(request.format("1.1", "Connection: close\r\n").encode())
        text = await reader.read()
        writer.close()
    assert text.count(b" 200 OK\r\n") == text.count(b'"arm":') == answers


async def test_a_client_that_asks_before_sending_its_body_is_told_to_go_on(tmp_path):
    async with alone(tmp_path) as (_, client):
        assert (await ask(client, "POST", "/choose", json={}, expect100=True))[0] == 200
        assert (await client.head("/healthz")).status == 200


async def test_other_sites_pages_are_refused_without_a_token(tmp_path):
    async with alone(tmp_path) as (served, client):
        port = served.url.rpartition(":")[2]
        for headers in [
            {"Origin": "http://other.invalid"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Host": f"other.invalid:{port}", "Origin": f"http://other.invalid:{port}"},
            {"Host": f"localhost.invalid:{port}"},
        ]:
            for method, path in ("POST", "/choose"), ("GET", "/status"):
                found = await refusal(client, method, path, headers=headers)
                assert found == (403, "foreign_origin")
        for headers in {"Origin": served.url}, {"Host": f"LocalHost:{port}"}, {"Host": "[::1]"}:
            assert (await ask(client, "POST", "/choose", headers=headers))[0] == 200
        assert (await ask(client, "GET", "/status"))[1]["choices"] == 3


@pytest.mark.parametrize(("address", "source"), [("0.0.0.0:0", "file"), ("0", "environment")])
async def test_a_token_guards_everything_but_health(tmp_path, monkeypatch, address, source):
    path = tmp_path / "token"
    path.write_text(SECRET + "\n")
    monkeypatch.setenv("MESHBANDIT_HTTP_TOKEN", "overruled" if source == "file" else SECRET)
    options = {"address": address, "token_file": path if source == "file" else None}
    async with alone(tmp_path, **options) as (_, client):
        wrong = ["", SECRET, "Bearer", "Bearer overruled", "Bearer é", f"Basic {SECRET}"]
        for request in "POST /choose", "POST /reward", "GET /status", "GET /metrics", "GET /":
            for given in wrong:
                found = await refusal(client, *request.split(), headers={"Authorization": given})
                assert found == (401, "unauthorized")
        async with client.get("/status") as response:
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert (await ask(client, "GET", "/healthz"))[0] == 200
        headers = {"Authorization": f"bearer {SECRET}", "Host": "north.invalid"}
        assert (await ask(client, "GET", "/status", headers=headers))[1]["choices"] == 0


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("0.0.0.0:0", "needs a bearer token"),
        ("*:0", "needs a bearer token"),
        ("[::]:0", "needs a bearer token"),
        *[(text, "PORT or HOST:PORT") for text in ["", "localhost", "70000", ":80", "::1:80", "²"]],
    ],
)
def test_a_bad_address_is_refused(address, message):
    with pytest.raises(InputError, match=message):
        Sidecar(address, None)


@pytest.mark.parametrize("content", [None, b"\n", b"two\nlines", b"\xff"])
def test_a_bad_token_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    with pytest.raises(InputError, match="--http-token-file"):
        Sidecar("0", tmp_path / "token")


def test_a_port_in_use_is_refused_before_joining():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("agent", "--join", f"tcp://127.0.0.1:{free_port()}", "--http", port)
    assert done.returncode == 2
    assert f"--http {port}: cannot listen" in done.stderr and "in use" in done.stderr


async def test_it_answers_before_joining_and_serves_one_agent_after_another(tmp_path):
    async with Sidecar("localhost:0", None) as served, client_of(served) as client:
        assert served.url.startswith("http://127.0.0.1:")
        for arms in ["a", "b"], ["x", "y"]:
            assert await refusal(client, "POST", "/choose") == (503, "not_joined")
            assert await refusal(client, "GET", "/healthz") == (503, "not_joined")
            async with alone(tmp_path, arms) as (other, _):
                serving = asyncio.create_task(served(other.agents[0]))
                assert (await ask(client, "POST", "/choose"))[1]["arm"] in arms
                serving.cancel()


async def test_a_reward_that_cannot_be_stored_is_not_acknowledged(tmp_path):
    async with alone(tmp_path, state=tmp_path / "state") as (served, client):
        (agent,) = served.agents
        _, choice = await ask(client, "POST", "/choose")
        refuse_writes(agent._files.journal)
        status, body = await ask(client, "POST", "/reward", json={**choice, "value": 1})
        assert (status, body["code"]) == (503, "failed") and "cannot write" in body["error"]
        await eventually(agent.ended.done)


async def test_requests_that_come_together_share_a_write_and_its_failure(tmp_path):
    async def together(path, bodies):
        """Each connection has its request before the sidecar reads any."""
        for (_, writer), body in zip(connections, bodies, strict=True):
            data = json.dumps(body).encode()
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
            writer.write(head.encode() + data)
        answers = [await reader.readuntil(b"}\n") for reader, _ in connections]
        return [json.loads(answer.partition(b"\r\n\r\n")[2]) for answer in answers]

    async with alone(tmp_path, state=tmp_path / "state") as (served, _):
        (agent,), port = served.agents, int(served.url.rpartition(":")[2])
        connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(12)]
        await eventually(lambda: served.server.open_connections == 12)
        writes = agent._files.journal.last_write
        *choices, refused = await together("/choose", [{}] * 11 + [{"experiment": "other"}])
        assert len({choice["id"] for choice in choices}) == 11
        assert refused["code"] == "unknown_experiment"
        assert 1 <= agent._files.journal.last_write - writes <= 4
        refuse_writes(agent._files.journal)
        receipts = await together(
            "/reward", [{**each, "value": 1} for each in [*choices, choices[0]]]
        )
        assert {receipt.get("code") for receipt in receipts} == {"failed"}
        for _, writer in connections:
            writer.close()


async def test_a_failed_agent_is_unhealthy(tmp_path):
    async with alone(tmp_path) as (served, client):
        served.agents[0].failure = RunError("the cause")
        assert await refusal(client, "GET", "/healthz") == (503, "failed")
        assert await refusal(client, "POST", "/choose") == (503, "failed")
        _, status = await ask(client, "GET", "/status")
        assert (status["status"], status["warnings"]) == ("failed", ["the cause"])
