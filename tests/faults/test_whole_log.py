"""A count of the whole log gives the same answer under any schedule of faults."""

from random import Random

import numpy as np
import pytest
from support import problem_of

from faults.invariants import Watcher
from faults.mishaps import crash, destroy
from faults.schedules import finish, storm
from faults.world import World

SUCCESSES = np.array([[100, 160], [200, 230], [300, 390], [400, 420], [500, 600]])


@pytest.fixture
def counts(tmp_path):
    rows = (f"s{at[0]},a{at[1]},{count},2000\n" for at, count in np.ndenumerate(SUCCESSES))
    (tmp_path / "log.csv").write_text("site,arm,successes,trials\n" + "".join(rows))
    return tmp_path / "log.csv"


def means_of(summary):
    return [each["mean"] for each in summary["estimates"].values()]


@pytest.mark.parametrize(
    ("topology", "private"), [("path", False), ("directed-ring", False), ("ring:2", True)]
)
def test_crashes_and_a_bad_network_change_nothing(counts, topology, private):
    problem, crashes = problem_of(counts=counts, topology=topology, private=private), 0
    for seed in range(8):
        world = World(problem, Random(seed), Watcher())
        for _ in range(4):  # The count is over before most of a storm's faults.
            world.after(world.random.uniform(0.2, 2), crash, world)
        storm(world, may_destroy=False)
        summary = finish(world)
        assert (summary["best_arm"], summary["decided"], summary["requests"]) == (
            "a1",
            True,
            20_000,
        )
        assert means_of(summary) == pytest.approx(SUCCESSES.mean(axis=0) / 2_000, abs=1e-12)
        crashes += world.counts["crashes"]
    assert crashes >= 8


def test_after_an_eviction_the_remaining_sites_are_counted(counts):
    problem = problem_of(counts=counts, topology="complete", on_loss="evict", patience=3)
    world = World(problem, Random(0), Watcher())
    world.blocked |= {pair for site in range(4) for pair in ((4, site), (site, 4))}
    world.run(60, lambda: world.sites[4].is_placed)
    destroy(world, world.sites[4])
    summary = finish(world)
    assert summary["epochs"][-1]["sites"] == ["s0", "s1", "s2", "s3"]
    assert means_of(summary) == pytest.approx(SUCCESSES[:4].mean(axis=0) / 2_000)
