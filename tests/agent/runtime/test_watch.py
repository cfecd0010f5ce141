"""What an agent logs when a neighbour's connection ends."""

from contextlib import AsyncExitStack

import pytest
from live_support import is_linked, join, live_hub
from support import eventually

from meshbandit._system import now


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
