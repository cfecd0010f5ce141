"""Each kind of intruder, on loopback sockets: it is refused, logged, and changes nothing."""

import asyncio
import logging
import math
import secrets
import socket
from contextlib import asynccontextmanager

import msgpack
import pytest
import zmq
from support import DATA, TOKEN, cli, eventually, hub, options_for

from meshbandit import InputError
from meshbandit._base import limits
from meshbandit._mesh.messages import VERSION, unpack_reply
from meshbandit._mesh.transport import KeyPair, parse, token_keys
from meshbandit._site.runtime import Agent, serve

THREE = {
    "rewards": DATA / "three-sites.csv",
    "replay": "in-order",
    "topology": "path",
    "horizon": 5_000,
}
FLOOD = 50
PLAINTEXT_GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")  # ZMTP 3.0


@pytest.fixture
def dial():
    """Opens a DEALER to one of the test's own servers, with CURVE if given keys."""
    context, sockets = zmq.Context(), []

    def dial(address, server=None, keys=None):
        sockets.append(dealer := context.socket(zmq.DEALER))
        if keys is not None:
            dealer.curve_serverkey = server
            dealer.curve_publickey, dealer.curve_secretkey = keys.public, keys.secret
        dealer.connect(address)
        return dealer

    yield dial
    context.destroy(linger=0)


@asynccontextmanager
async def held_mesh(folder):
    """north - middle - south, with north waiting for middle's first message until the block ends.

    The run must then give exactly the result of an undisturbed one.
    """
    async with (
        hub(folder, **THREE) as coordinator,
        Agent(options_for(coordinator, "north")) as north,
        Agent(options_for(coordinator, "south")) as south,
        Agent(options_for(coordinator, "middle")) as middle,
    ):
        middle._connections.peers.send = lambda site, data: None
        await eventually(lambda: all(agent.core.first_host for agent in (north, middle, south)))
        yield coordinator, north, middle, south
        assert north.core.first_host.message_counts.rounds == 0
        del middle._connections.peers.send
        middle.core.first_host.channels[0].resend_due = middle.core.first_host.channels[
            2
        ].resend_due = True
        summary = await coordinator.summary
    assert summary["eliminated"] == {"blue": 402, "red": 648}
    assert summary["estimates"]["green"]["mean"] == pytest.approx(0.7333, abs=1e-3)
    assert summary["communication"]["messages"] == 1_024


def keys_of(agent):
    return KeyPair.of(agent.core.record.secret)


def envelope(run, **changes):
    """Middle's first message, with estimates that would spoil the result if it were believed."""
    body = {"type": "round", "estimates": [1.0, 0.0, 1.0]}
    fields = {
        "version": VERSION,
        "run": run,
        "epoch": 0,
        "sender": 1,
        "sequence": 1,
        "ack": 0,
        "body": body,
        "experiment": 0,
    }
    return msgpack.packb(list((fields | changes).values()))


def warnings_with(caplog, words):
    return [
        each
        for each in caplog.records
        if each.levelno == logging.WARNING and words in each.getMessage()
    ]


def estimates(*values):
    return {"body": {"type": "round", "estimates": list(values)}}


async def test_the_forgery_that_these_tests_use_is_believed_from_the_right_key(tmp_path, dial):
    with pytest.raises(AssertionError):
        async with held_mesh(tmp_path) as (coordinator, north, middle, _):
            contact = north.core.record.contact
            dial(contact.address, contact.key, keys_of(middle)).send(
                envelope(coordinator.session.record.run)
            )
            await eventually(lambda: north.core.first_host.message_counts.rounds == 1)


BAD_MESSAGES = [
    ({"sender": 2}, "claims the identity"),
    ({"run": "another"}, "another run"),
    ({"version": 2}, "protocol version 2"),
    ({"version": 9, "body": "of a later layout"}, "protocol version 9"),
    ({"ack": 1_000}, "never sent"),
    ({"sequence": -1}, "malformed"),
    ({"body": None}, "malformed"),
    ({"body": {"type": "round"}}, "malformed"),
    ({"body": {"type": "verdict", "batch": 0, "slot": 0, "plan": None, "view": None}}, "malformed"),
    (estimates(math.nan, 0.0, 1.0), "malformed"),
    (estimates(math.inf, 0.0, 1.0), "malformed"),
    (estimates(7.0, 0.0, 1.0), "malformed"),
    (estimates("1", 0.0, 1.0), "malformed"),
    (estimates(1.0, 0.0), "2 values"),
    (b"\xc1 is never msgpack", "malformed"),
    (b"\x91" * 100_000, "malformed"),
    (b"", "malformed"),
]


async def test_a_neighbours_bad_messages(tmp_path, dial, caplog):
    async with held_mesh(tmp_path) as (coordinator, north, middle, _):
        contact, traffic = north.core.record.contact, north.core.first_host.message_counts
        socket = dial(contact.address, contact.key, keys_of(middle))
        run = coordinator.session.record.run
        for changes, words in BAD_MESSAGES:
            caplog.clear()
            north._throttle._kinds.clear()
            for count in range(traffic.refused + 1, traffic.refused + 6):
                socket.send(
                    changes if isinstance(changes, bytes) else envelope(**{"run": run} | changes)
                )
                await eventually(lambda count=count: traffic.refused == count)
            assert len(warnings_with(caplog, words)) == 1, changes


async def test_a_routing_id_gives_no_identity(tmp_path, dial, caplog):
    async with held_mesh(tmp_path) as (coordinator, north, middle, _):
        contact = middle.core.record.contact
        socket = dial(contact.address, contact.key, keys_of(north))
        socket.disconnect(contact.address)
        socket.routing_id = b"2"
        socket.connect(contact.address)
        socket.send(envelope(coordinator.session.record.run, sender=2, sequence=2))
        await eventually(lambda: warnings_with(caplog, "from north: claims the identity"))


@pytest.mark.parametrize(
    ("frames", "words"),
    [([b"x" * (limits.MESH_MESSAGE_BYTES + 1)], "oversized"), ([b"a", b"b"], "several frames")],
    ids=["size", "frames"],
)
async def test_an_oversized_message(tmp_path, dial, caplog, frames, words):
    async with held_mesh(tmp_path) as (_, north, middle, _):
        contact = north.core.record.contact
        dial(contact.address, contact.key, keys_of(middle)).send_multipart(frames)
        await eventually(lambda: warnings_with(caplog, words))


@pytest.mark.parametrize(
    "who", ["a stranger", "a member that is no neighbour", "a holder of the token", "plaintext"]
)
async def test_only_a_neighbours_key_opens_a_link(tmp_path, dial, caplog, who):
    async with held_mesh(tmp_path) as (coordinator, north, _, south):
        keys = {
            "a stranger": KeyPair.of(secrets.token_bytes(32)),
            "a member that is no neighbour": keys_of(south),
            "a holder of the token": token_keys(TOKEN)[1],
            "plaintext": None,
        }[who]
        contact, listener = north.core.record.contact, north._connections.peers.listener
        if keys is None:
            # libzmq's own client may hang up on seeing CURVE, before it has named its mechanism.
            with socket.create_connection(parse(contact.address, "")) as plain:
                plain.sendall(PLAINTEXT_GREETING)
                await eventually(lambda: listener.dropped)
        earlier = listener.dropped
        for _ in range(FLOOD):
            dial(contact.address, contact.key, keys).send(envelope(coordinator.session.record.run))
        await eventually(lambda: listener.dropped >= earlier + FLOOD)
        assert 1 <= len(warnings_with(caplog, "key")) <= 2
        assert north.core.first_host.message_counts.refused == 0  # Nothing got as far as the node.


async def test_the_holder_of_a_wrong_token_is_told_so(tmp_path, caplog):
    async with held_mesh(tmp_path) as (coordinator, *_):
        with pytest.raises(InputError, match="refused the join token"):
            await serve(options_for(coordinator, token="a guess"))
        assert len(warnings_with(caplog, "wrong token")) == 1


async def test_a_port_forwarder_with_nobody_behind_it_is_not_taken_for_a_wrong_token(tmp_path):
    hang_ups = []
    server = await asyncio.start_server(
        lambda _, writer: hang_ups.append(writer.close()), "127.0.0.1", 0
    )
    server.url = f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    async with server, Agent(options_for(server)) as agent:
        await eventually(lambda: len(hang_ups) > 6)
        assert not agent.ended.done()


@pytest.mark.parametrize(
    ("data", "words"), [(b"\xc1", "malformed"), (msgpack.packb([9, {}]), "version 9")]
)
async def test_a_bad_request_to_the_coordinator(tmp_path, dial, caplog, data, words):
    async with held_mesh(tmp_path) as (coordinator, *_):
        server, joiner = token_keys(TOKEN)
        socket = dial(coordinator.url, server.public, joiner)
        for _ in range(FLOOD):
            socket.send(data)
        await eventually(lambda: socket.poll(0))
        assert words in unpack_reply(socket.recv()).reason
        assert len(warnings_with(caplog, words)) == 1


@pytest.mark.parametrize("command", [["coordinator"], ["agent", "--join", "tcp://127.0.0.1:1"]])
def test_missing_credentials_never_mean_plaintext(tmp_path, command):
    done = cli(*command, cwd=tmp_path, MESHBANDIT_TOKEN=" ")
    assert done.returncode == 2 and "no join token" in done.stderr
