"""The faults that a schedule can pick. Each strikes at once, and most heal by themselves."""

from math import inf

import networkx as nx

from faults.world import HUB
from meshbandit._site.core import events
from meshbandit._storage import Stored

LONGEST_SECONDS = 6
CLOCK_ERRORS = (0, 3, -3, 9 * 3_600, -9 * 3_600, 40 * 86_400, -8 * 86_400)


def spoil_network(world):
    """Messages are lost, repeated and reordered, and a restarted agent may have a new address."""
    random = world.random
    world.loss, world.duplication = random.choice((0, 0.03, 0.2)), random.choice((0, 0.2))
    world.jitter_seconds, world.may_move = random.choice((0.05, 0.3, 2)), True


def mend_network(world):
    world.loss, world.duplication, world.jitter_seconds = 0, 0, 0.01


def crash(world, process=None):
    """The process dies in its next step, before or after any one of its writes and sends."""
    process = process or world.random.choice(world.processes)
    process.is_doomed = process.is_up
    world.after(world.random.uniform(0.3, LONGEST_SECONDS), world.revive, process)


def step_clock(world, process=None):
    """A host's clock is set ahead, back or right, while its process runs."""
    process = process or world.random.choice(world.processes)
    process.clock_error = world.random.choice(CLOCK_ERRORS)
    world.counts["wrong clocks"] += bool(process.clock_error)


def restart_with_wrong_clock(world):
    """Often the clock is set again soon after."""
    process = world.random.choice(world.processes)
    crash(world, process)
    step_clock(world, process)
    if world.random.random() < 0.5:
        world.after(world.random.uniform(1, 2 * LONGEST_SECONDS), step_clock, world, process)


def pause(world):
    world.counts["pauses"] += 1
    process = world.random.choice(world.processes)
    process.paused_until = world.now + world.random.uniform(0, LONGEST_SECONDS)


def partition(world):
    """Between two random sides, in one direction or both."""
    world.counts["partitions"] += 1
    random, numbers = world.random, [process.number for process in world.processes]
    side = random.sample(numbers, random.randint(1, len(numbers) - 1))
    heal = divide(world, side, is_one_way=random.random() < 0.3)
    world.after(random.uniform(0, LONGEST_SECONDS), heal)


def divide(world, side, *, is_one_way=False):
    """Cut these processes off from all the others, and return the function that heals that."""
    others = {process.number for process in world.processes} - set(side)
    pairs = {(a, b) for a in side for b in others}
    pairs |= set() if is_one_way else {(b, a) for a, b in pairs}
    pairs -= world.blocked
    world.blocked |= pairs
    return lambda: world.blocked.difference_update(pairs)


def destroy(world, site=None):
    """A site goes for good."""
    site = site or world.random.choice(world.sites)
    if site.is_placed:
        site.is_up, site.has_ended = False, True
        world.counts["lost sites"] += 1


def cut(world, seconds=inf):
    """One link fails, in one direction or both, unless no way around it would be left."""
    random, graph = world.random, working_links(world)
    spare = sorted(edge for edge in graph.edges if nx.has_path(_without(graph, edge), *edge))
    if spare:
        a, b = random.sample(random.choice(spare), 2)
        pairs = {(a, b)} if random.random() < 0.3 else {(a, b), (b, a)}
        world.cut_links |= pairs
        world.counts["cut links"] += 1
        if seconds < inf:
            world.after(seconds, world.cut_links.difference_update, pairs)


def flap(world):
    """Links fail and heal, each for a short time or a long one."""
    for _ in range(4):
        world.after(world.random.uniform(0, 3), cut, world, world.random.uniform(0.2, 3))


def mend_needed_links(world):
    """A link that failed for good may since have lost its way around, with a site that went."""
    mesh = world.mesh
    sites = [
        number for number, site in enumerate(mesh.record.sites) if site.membership != "removed"
    ]
    graph = nx.Graph(mesh.topology.edges()).subgraph(sites).copy()
    graph.remove_edges_from(world.cut_links)
    if len(graph) and not nx.is_connected(graph):
        world.cut_links.clear()


def working_links(world):
    graph = nx.Graph({s.number: list(getattr(s, "contacts", ())) for s in world.sites})
    graph.remove_edges_from(world.cut_links)
    return graph


def _without(graph, edge):
    return nx.restricted_view(graph, [], [edge])


def fill_disk(world):
    """The coordinator cannot write results for a while."""
    world.results.is_full = True
    world.after(world.random.uniform(1, LONGEST_SECONDS), setattr, world.results, "is_full", False)


# The rest are for a LiveWorld, which goes on without a site and can take it back.


def destroy_one_of_many(world):
    """Often the root. At least two sites are left."""
    living = [site for site in world.sites if not site.has_ended and site.disk.parts]
    if len(living) > 2:
        destroy(world, world.random.choice([world.root(), *living]))


def lose_journal(world):
    """A site's agent starts again with an empty disk, and is refused until it is allowed in."""
    site = world.random.choice(world.sites)
    if site.is_placed:
        empty_disk(world, site)


def empty_disk(world, site):
    site.is_up, site.has_ended, site.disk, site.may_be_refused = False, False, Stored(), True
    world.after(1, world.keep_restarting, site)
    world.counts["lost journals"] += 1


def restore_coordinator(world):
    """A little later it starts from a backup of its present journal, or with none at all."""
    backup = world.hub.disk.in_memory() if world.random.random() < 0.6 else Stored()

    def restore():
        if world.is_stormy:
            restart_coordinator(world, backup)

    world.after(world.random.uniform(0, LONGEST_SECONDS), restore)


def restart_coordinator(world, disk):
    world.counts["restored coordinators" if disk.parts else "lost coordinators"] += 1
    world.hub.disk, world.watcher.expects_refusals = disk, True
    world.hub.start()
    for site in world.sites:
        if site.is_up:
            site.handle(events.Reconnected())


def cut_off_the_root(world, tries=15):
    """Just when it has counted a period that not every site has heard of, if that comes soon."""
    random, root = world.random, world.root()
    if root is None or not world.is_stormy:
        return
    agreement = getattr(root.learner(), "agreement", None)
    if tries and agreement and agreement.is_settled:
        world.after(0.1, cut_off_the_root, world, tries - 1)
        return
    side = [root.number] + [site.number for site in world.sites if random.random() < 0.2]
    world.after(random.uniform(3, 9), divide(world, side))
    world.counts["roots cut off"] += 1


def change_sides(world):
    """The coordinator sees only some sites, and then only the others."""
    random, numbers = world.random, [site.number for site in world.sites]
    side = random.sample(numbers, random.randint(1, len(numbers) - 1))
    heal, seconds = divide(world, side), random.uniform(4, 7)

    def cross():
        heal()
        if world.is_stormy:
            world.after(seconds, divide(world, [*side, HUB]))
            world.counts["changes of side"] += 1

    world.after(seconds, cross)
