"""All that each member and the coordinator receive, when two other sites swap their rewards.

Six sites of equal weight stand in a ring, with s0 as the root. s2 and s4 are equally far from it,
and one has high rewards where the other has low ones. The real cores run in the simulated world,
with no faults and with equal delays, so that even the times of the messages can be compared.
"""

from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import msgpack
import numpy as np
import pytest
from scipy import stats
from support import problem_of

from faults.invariants import Watcher
from faults.world import HUB, World
from meshbandit._mesh.masking.seeds import masks_from
from meshbandit._mesh.messages import Collect
from meshbandit._policies.split.horizon import learner as horizon
from meshbandit._site.core import events

SITES, ARMS = [f"s{site}" for site in range(6)], ["a", "b", "c"]
SWAPPED = {2: 4, 4: 2}
OBSERVERS = (0, 1, 3, 5, HUB)
RATES = {2: (0.95, 0.9, 1.0), 4: (0.05, 0.1, 0.0)}
WINDOW_SECONDS = 1.0
CASES = [(policy, use) for policy in ("tally", "split") for use in ("logs", "live")]


class NoChance(Random):
    def random(self):
        return 0.5


@cache
def rewards_of(site, arm):
    """Zero, or a purchase of some size."""
    random, rate = Random(f"{site} {arm}"), RATES.get(site, (0.5, 0.5, 0.5))[arm]
    return [round(random.uniform(0.5, 1), 3) * (random.random() < rate) for _ in range(300)]


@cache
def recorded(policy, use, is_swapped, private=True):
    """The world after a run. Each process has ``received``: the time, the sender and the bytes."""
    is_live = use == "live"
    settings = {"horizon": 200, "replay": "in-order"}
    if is_live:
        settings = {"live": True, "reward_window": WINDOW_SECONDS, "default_reward": 0}
    problem = problem_of(
        sites=SITES,
        arm_names=ARMS,
        topology="ring:2",
        policy="tally[goal=decide]" if policy == "tally" else policy,
        private=private,
        **settings,
    )
    world = World(problem, NoChance(), Watcher(), tick_seconds=0.5)
    world.hub.ends_when_finished = not is_live
    for process in world.processes:
        record(process)
    for seconds in (6, 9.3, 12.6):
        world.after(seconds, world.operator.order, Collect())
    owners = {site: SWAPPED.get(site, site) if is_swapped else site for site in range(len(SITES))}
    (run_live if is_live else run_on_logs)(world, owners)
    return world


def record(process):
    def receive(sender, key, data, route, real=process.receive):
        process.received.append((process.world.now, sender, data))
        real(sender, key, data, route)

    process.received, process.receive = [], receive


def run_on_logs(world, owners):
    """All sites draw split's arms alike, or swapping their rewards would change the totals."""

    def draws(seed, purpose, epoch, site, slot, real=horizon.generator):
        return real(seed, purpose, epoch, 0, slot)

    with TemporaryDirectory() as folder, patch.object(horizon, "generator", draws):
        for site in world.sites:
            path = site.rewards_file = Path(folder) / f"{site.name}.csv"
            rows = (
                f"{site.name},{name},{reward}\n"
                for arm, name in enumerate(ARMS)
                for reward in rewards_of(owners[site.number], arm)
            )
            path.write_text("site,arm,reward\n" + "".join(rows))
        world.run(200, lambda: world.hub.core.result if world.hub.is_up else False)


def run_live(world, owners):
    """As in a shop, only purchases are reported, so a site's rewards also set their timing."""

    def serve(site, used):
        world.after(0.4, serve, site, used)
        if site.is_up:
            tracker = site.experiment().tracker
            tracker.sampler._secret = b"all sites draw split's arms alike"
            for _ in range(6):
                chosen = tracker.choose(world.now)
                arm = chosen.pick.arm
                rewards = rewards_of(owners[site.number], arm)
                if reward := rewards[used[arm] % len(rewards)]:
                    tracker.reward(chosen.serial, reward)
                used[arm] += 1
            site.handle(events.Served((0,)))

    for site in world.sites:
        world.after(4.1, serve, site, Counter())
    world.after(24, world.operator.order, Collect(stop=True))
    world.run(200, lambda: world.hub.core.result if world.hub.is_up else False)


def view_of(world, observer):
    """What one process has received, with each masked part taken out and its length put in.

    Those parts are given apart, by sender and by the label of their sum.
    """
    rest, masked = [], defaultdict(dict)
    for time, sender, data in world.processes[observer].received:
        message = msgpack.unpackb(data, strict_map_key=False)
        body = message[6] if HUB not in (sender, observer) else None
        if body and body.get("sum") and isinstance(body["sum"][0], bytes):
            label = body.get("period") or [body["round"]]
            masked[sender][tuple(label)] = np.frombuffer(body["sum"][0], "<u8")
            body["sum"] = [len(block) for block in body["sum"]]
        rest.append((time, sender, message))
    return rest, masked


def without_masks_of(world, member, neighbour, label, words):
    """The words less the masks that a neighbour has put on them for its edge to this member."""
    seed = world.sites[member].experiment().host.masks._seeds[neighbour]
    masks = masks_from(seed, label, len(words))
    return words - masks if neighbour < member else words + masks


def chance_if_uniform(words):
    """Of the less likely of two tests: that of the bytes' values, and that of each of 64 bits."""
    octets = np.ascontiguousarray(words).view(np.uint8)
    ones = np.unpackbits(octets).reshape(-1, 64).sum(axis=0)
    bits = stats.chi2.sf(((2.0 * ones - len(words)) ** 2).sum() / len(words), 64)
    return min(bits, stats.chisquare(np.bincount(octets, minlength=256)).pvalue)


@pytest.mark.parametrize(("policy", "use"), CASES)
def test_nobody_else_sees_a_difference_but_in_the_masked_numbers(policy, use):
    first, second = recorded(policy, use, False), recorded(policy, use, True)
    for observer in OBSERVERS:
        assert view_of(first, observer)[0] == view_of(second, observer)[0], observer
    summary = first.hub.core.result.summary
    assert summary == second.hub.core.result.summary
    assert summary["status"] == "complete"
    assert summary["requests"] > 300
    (before,), (after,) = (view_of(world, 1)[1].values() for world in (first, second))
    assert any((before[label] != after[label]).any() for label in before), "nothing was swapped"


@pytest.mark.parametrize(("policy", "use"), CASES)
@pytest.mark.parametrize("is_swapped", [False, True])
def test_the_masked_numbers_are_uniform_even_less_the_receivers_own_masks(policy, use, is_swapped):
    world = recorded(policy, use, is_swapped)
    for parent, child in ((1, 2), (5, 4), (0, 1)):
        parts = view_of(world, parent)[1][child].items()
        rows = [without_masks_of(world, parent, child, *part) for part in parts]
        assert len(rows) >= 8
        assert chance_if_uniform(np.concatenate(rows)) > 1e-4
        changes = [later - earlier for earlier, later in pairwise(rows)]
        assert chance_if_uniform(np.concatenate(changes)) > 1e-4


@pytest.mark.system
@pytest.mark.parametrize(("policy", "use"), CASES)
def test_without_private_the_parent_and_the_coordinator_see_the_swap(policy, use):
    first, second = (recorded(policy, use, each, private=False) for each in (False, True))
    assert view_of(first, 1)[0] != view_of(second, 1)[0]
    if (policy, use) != ("tally", "logs"):  # Such a report has no counts or means of one site.
        assert view_of(first, HUB)[0] != view_of(second, HUB)[0]


def test_all_the_neighbours_of_a_site_together_read_its_numbers():
    """s4 is a leaf between s3 and s5. Its first batch is one reward of each arm."""
    world = recorded("tally", "logs", True)
    rows = [
        without_masks_of(world, 3, 4, label, without_masks_of(world, 5, 4, label, words))
        for label, words in view_of(world, 5)[1][4].items()
    ]
    expected = [rewards_of(SWAPPED[4], arm)[0] for arm in range(len(ARMS))]
    assert rows[0][1:4] / 2**32 == pytest.approx(expected)
    assert chance_if_uniform(np.concatenate(rows)) < 1e-100
