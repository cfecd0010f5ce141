"""What an agent logs and does when a neighbour's connection ends."""

from contextlib import AsyncExitStack
from math import inf

import pytest
from live_support import is_linked, join, live_hub
from support import eventually

from meshbandit._base import limits
from meshbandit._base.system import now
from meshbandit._mesh.links import PeerLinks
from meshbandit._mesh.messages import Contact
from meshbandit._mesh.transport import Listener
from meshbandit._site.runtime.watch import _Drops


@pytest.mark.parametrize(("incarnation", "is_unexplained"), [(0, True), (1, False)])
def test_a_restart_before_the_first_look_explains_a_broken_connection(incarnation, is_unexplained):
    drops, links = _Drops(-inf), PeerLinks("run", 10)
    links.connect(0, {1: Contact(bytes(32), "tcp://127.0.0.1:1", incarnation)}, 0)
    assert not drops.is_unexplained(1, links, 0.1)
    links.neighbours[1].heard_at = 2
    assert drops.is_unexplained(1, links, 2) == is_unexplained


@pytest.mark.parametrize("returns", [False, True], ids=["for good", "to restart"])
async def test_a_neighbour_that_exits_is_not_suspected_of_a_bad_message(tmp_path, caplog, returns):
    async with (
        live_hub(tmp_path, ["north", "south"]) as coordinator,
        join(coordinator, "north") as north,
        AsyncExitStack() as stack,
    ):
        async with join(coordinator, "south", state=tmp_path / "south") as south:
            await eventually(lambda: is_linked(north) and is_linked(south))
        if returns:
            await stack.enter_async_context(join(coordinator, "south", state=tmp_path / "south"))
        left_at = now()
        await eventually(lambda: now() > left_at + 2.5 and is_linked(north) == returns)
    assert "oversized" not in caplog.text


async def test_a_site_that_was_refused_dials_again_although_it_hears_its_neighbour(
    tmp_path, caplog, monkeypatch
):
    """So it is with an evicted site that restarts, and dials before it has been taken back."""
    withheld = []

    def allow(listener, keys, real=Listener.allow):
        is_agents = listener.socket.maxmsgsize == limits.MESH_MESSAGE_BYTES
        is_norths = is_agents and [*keys.values()] == [1] and "unknown key" not in caplog.text
        withheld.extend([(listener, keys)] * is_norths)
        real(listener, {} if is_norths else keys)

    monkeypatch.setattr(Listener, "allow", allow)
    async with (
        live_hub(tmp_path, ["north", "south"]) as coordinator,
        join(coordinator, "north") as north,
        join(coordinator, "south"),
    ):
        await eventually(lambda: "unknown key" in caplog.text)
        allow(*withheld[-1])
        await eventually(lambda: is_linked(north))
