"""An upgrade is a partition: while a site speaks another protocol, nobody is evicted."""

from random import Random

import msgspec

from faults.application import check_counts
from faults.commands import start_traffic
from faults.live_world import LiveWorld, live_problem
from faults.world import HUB
from meshbandit._mesh.messages import VERSION, Collect, pack


def mesh_with_traffic():
    settings = {"policy": "split", "min_duration": "0", "topology": "complete", "delta": 1e-9}
    world = LiveWorld(live_problem(4, **settings), Random(0), tick_seconds=0.5)
    world.watcher.expects_refusals = True
    for site in world.sites:
        start_traffic(world, site)
    world.wait(5)
    return world


def cut_off(world, site):
    others = [HUB, *range(len(world.sites))]
    world.blocked |= {pair for other in others for pair in ((site, other), (other, site))}


def memberships(world):
    return [site.membership for site in world.mesh.record.sites]


def test_nobody_is_evicted_until_all_sites_speak_one_protocol():
    world = mesh_with_traffic()
    other, silent = world.sites[2:]
    cut_off(world, other.number), cut_off(world, silent.number)
    _, body = msgspec.msgpack.decode(pack(Collect()))
    message = msgspec.msgpack.encode((VERSION + 1, body))
    world.hub.receive(other.number, other.key, message, b"a" + other.key)
    assert any(f"from s2: message of protocol version {VERSION + 1}" in e for e in world.hub.log)
    for _ in range(2):
        world.wait(20 * world.mesh.config.patience_seconds)
        assert memberships(world) == ["member"] * 4
        world.hub.start()  # It remembers across a restart.

    world.blocked.clear()
    cut_off(world, silent.number)
    other.start()  # On this release.
    world.wait_for(lambda: memberships(world) == ["member"] * 3 + ["evicted"])
    world.blocked.clear()
    world.wait_for(lambda: memberships(world) == ["member"] * 4)
    check_counts(world, "default", world.command(Collect(stop=True)).summary)
