"""A live site with nothing to do slows down, and speeds up again with the first request."""

from live_support import live_mesh

from meshbandit._mesh.links.channel import FIRST_RESEND_SECONDS
from meshbandit._site.core import TICK_SECONDS
from meshbandit._site.runtime.tick_interval import TickInterval


async def test_an_idle_site_ticks_less_often_until_it_gets_a_request(tmp_path):
    async with live_mesh(tmp_path, ["north"]) as (_, agents):
        tick_interval = TickInterval(agents["north"]._run.agent.core, 0)
        assert tick_interval.seconds(1) == TICK_SECONDS
        assert TICK_SECONDS < tick_interval.seconds(3) < FIRST_RESEND_SECONDS
        agents["north"].choose()
        assert tick_interval.seconds(4) == TICK_SECONDS
