"""Links fail, and the agents carry their messages around them with no help."""

from collections import Counter
from random import Random

import msgpack
import msgspec
import pytest
from samples import learned
from support import DATA, problem_of

from faults import mishaps
from faults.commands import start_traffic
from faults.invariants import Watcher
from faults.live_world import LiveWorld, live_problem
from faults.schedules import finish
from faults.world import HUB, World
from meshbandit._mesh.messages import Collect, ListSites, Relayed, encode
from meshbandit._mesh.routes.seals import Seals
from meshbandit._mesh.transport import KeyPair

PATIENCE = 2.5


def both_ways(*edges):
    return {pair for a, b in edges for pair in ((a, b), (b, a))}


def listen(world):
    """Gives a list that gets the sender, receiver and body of each message between sites."""
    heard, send = [], world.send

    def note(sender, receiver, data, route):
        if min(sender.number, receiver.number) >= 0:
            body = msgpack.unpackb(data, strict_map_key=False)[6] or {"type": "acknowledgement"}
            heard.append((sender.number, receiver.number, body))
        send(sender, receiver, data, route)

    world.send = note
    return heard


def kinds(heard):
    return Counter(body["type"] for *_, body in heard)


def live(sites=8, topology="ring:4", **settings):
    world = LiveWorld(
        live_problem(sites, topology=topology, delta=1e-9, **settings), Random(0), 0.1
    )
    world.latency_seconds = 0.02
    for site in world.sites:
        start_traffic(world, site)
    world.wait_for(lambda: all(site.learner().steps for site in world.sites))
    return world


def counted(world):
    return min(site.learner().steps for site in world.sites)


def tree_link(world):
    return world.root().number, world.root().learner().host.assignment.reporters[0]


@pytest.mark.parametrize("is_one_way", [False, True])
@pytest.mark.parametrize("policy", ["drrb[radius=tight]", "tally[goal=decide]", "split", "dis-ucb"])
def test_a_run_with_a_link_down_gives_the_result_of_an_undisturbed_one(policy, is_one_way):
    settings = {"rewards": DATA / "three-sites.csv", "replay": "in-order", "patience": 3}
    problem = problem_of(**settings, topology="complete", policy=policy, horizon=400)
    clean = World(problem, Random(0), Watcher())
    heard = listen(clean)
    expected = finish(clean)
    assert not kinds(heard).keys() & {"relayed", "adverts", "link-check"}
    world = World(problem, Random(0), Watcher(clean.watcher.messages))
    world.cut_links = {(1, 0)} if is_one_way else both_ways((0, 1))
    heard = listen(world)
    summary = finish(world)
    assert summary["status"] == "complete" and len(summary["epochs"]) == 1
    assert learned(summary) == learned(expected)
    assert {(a, b) for a, b, body in heard if body["type"] == "relayed"} >= {(1, 2), (2, 0)}


def test_counting_goes_on_with_no_coordinator_and_the_link_is_used_again_once_it_heals():
    world = live()
    heard, link = listen(world), tree_link(world)
    mishaps.divide(world, [HUB])
    world.cut_links = both_ways(link)
    world.wait(1)
    before = counted(world)
    world.wait(3 * PATIENCE - 1)
    assert counted(world) > before + 3 and kinds(heard)["relayed"]
    for site, other in (link, link[::-1]):
        assert world.sites[site].core.experiments.site_state().links_down == [other]
    world.cut_links = set()
    world.wait(2 * PATIENCE)
    heard.clear()
    world.wait(PATIENCE)
    assert not kinds(heard).keys() & {"relayed", "adverts", "link-check"}
    assert any((a, b) == link and body["type"] == "plan" for a, b, body in heard)


@pytest.mark.parametrize("private", [False, True])
def test_links_that_fail_and_flap_evict_nobody_and_lose_no_evidence(private):
    world = live(private=private)
    for _ in range(12):  # In the end only a tree is left.
        mishaps.flap(world)
        mishaps.cut(world)
        before = counted(world)
        world.wait(3 * PATIENCE + 3)
        assert counted(world) > before
    assert mishaps.working_links(world).number_of_edges() <= 8
    world.has_traffic = False
    world.wait(15)
    summary = world.command(Collect()).summary
    assert len(summary["epochs"]) == 1 and summary["incomplete_sites"] == {}
    assert summary["requests"] > 1_000
    if not private:
        assert summary["requests"] == sum(arm["counted"] for arm in summary["rewards"].values())


def test_sites_that_no_route_reaches_are_evicted_and_come_back_on_all_their_links():
    world = live(5, "ring:2")
    neighbours = dict(world.mesh.neighbours)
    world.cut_links = both_ways((0, 1), (2, 3))
    world.wait_for(lambda: world.mesh.present() == [0, 3, 4])
    assert "no route" in world.mesh.record.sites[1].reason
    world.cut_links = set()
    world.wait_for(lambda: len(world.mesh.present()) == 5)
    assert world.mesh.neighbours == neighbours


def test_any_site_can_send_to_any_other_and_the_relays_cannot_read_it():
    world = live(6, "path")
    source, target = (world.sites[number].core.experiments.router for number in (0, 5))
    heard, arrived, hear = listen(world), [], target.hear
    world.watcher.packet_sent = lambda *packet: None  # It would expect an envelope.
    target.hear = lambda *given: arrived.append(hear(*given))
    for _ in range(10):  # The first finds no route, and asks for one.
        for site, data in source.route([(5, b"a secret")], world.now):
            world.sites[0].send(site, data)
        world.wait(0.5)
    assert 5 < arrived.count((0, b"a secret")) < 10
    relayed = [(a, b, body["sealed"]) for a, b, body in heard if body["type"] == "relayed"]
    assert {(a, b) for a, b, _ in relayed} == {(site, site + 1) for site in range(5)}
    assert not any(b"secret" in sealed for *_, sealed in relayed)


def test_a_relay_can_neither_forge_change_reflect_nor_repeat_a_packet():
    a, b, relay = (KeyPair.of(bytes([number]) * 32) for number in (1, 2, 3))
    sender, receiver = Seals(a.secret, "run"), Seals(b.secret, "run")
    first, second = (sender.seal(0, 1, b.public, 1, data) for data in (b"one", b"two"))
    for sealed in (
        Seals(relay.secret, "run").seal(0, 1, b.public, 1, b"forged"),
        Seals(a.secret, "other run").seal(0, 1, b.public, 1, b"elsewhere"),
        receiver.seal(1, 0, a.public, 1, b"reflected"),
        first[:-1] + bytes([first[-1] ^ 1]),
        b"",
    ):
        assert receiver.open(0, 1, a.public, sealed) is None
    assert Seals(relay.secret, "run").open(0, 1, a.public, first) is None
    opened = [receiver.open(0, 1, a.public, each) for each in (second, first, first, second)]
    assert opened == [b"two", b"one", None, None]
    restarted = Seals(a.secret, "run").seal(0, 1, b.public, 2, b"later")
    late = sender.seal(0, 1, b.public, 1, b"of the earlier process")
    assert [receiver.open(0, 1, a.public, each) for each in (restarted, late)] == [b"later", None]


def test_a_packet_that_has_used_up_its_hops_goes_no_further():
    world = live(3, "path")
    router = world.sites[1].core.experiments.router
    for hops_left in (1, 0):
        router.hear(0, Relayed(0, 2, hops_left, b"sealed"), world.now)
        passed_on = [data for _, data in router.route([], world.now)]
        assert [encode(Relayed(0, 2, 0, b"sealed")) in each for each in passed_on] == [
            True
        ] * hops_left


@pytest.mark.parametrize("private", [False, True])
def test_every_site_and_the_coordinator_show_the_whole_mesh(private):
    world = live(6, "ring:4", on_loss="wait", private=private)
    heard, viewer = listen(world), world.sites[0].core
    assert {each.state for each in viewer.sites(world.now).values()} == {"running", "unknown"}
    world.cut_links = both_ways((2, 3))
    world.sites[5].crash()
    for _ in range(20):
        world.wait(0.3)
        seen = msgspec.to_builtins(viewer.sites(world.now))
    for sites in (seen, world.command(ListSites()).sites):
        assert [each["state"] for each in sites.values()] == [*["running"] * 5, "unreachable"]
        assert [sites[name]["links_down"] for name in ("s1", "s2", "s3")] == [
            *(["s5"], ["s3"], ["s2", "s5"])
        ]
        assert sites["s3"]["choices"] is None if private else sites["s3"]["choices"] > 0
    assert sites["s0"]["links"] == ["s1", "s2", "s4", "s5"]
    world.cut_links = set()
    world.revive(world.sites[5])
    world.wait(3 * PATIENCE)
    heard.clear()
    world.wait(PATIENCE)
    assert "adverts" not in kinds(heard), "nobody is looking any more"
