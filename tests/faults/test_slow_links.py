"""A site gets its table over a link of any speed."""

from random import Random

import pytest
from support import problem_of

from faults.invariants import Watcher
from faults.schedules import finish
from faults.world import HUB, World

REDIAL_SECONDS = 3  # An agent takes so long a silence for a dead connection.


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Each site's table has 800 KB."""
    path = tmp_path_factory.mktemp("slow") / "log.csv"
    random = Random(0)
    rows = [f"{s},{a},{random.random():.4f}\n" for s in "xy" for a in "ab" for _ in range(50_000)]
    path.write_text("site,arm,reward\n" + "".join(rows))
    return path


@pytest.mark.parametrize(("bits_a_second", "most_pieces"), [(100e3, 220), (1e9, 15)])
def test_no_piece_takes_too_long_and_the_run_waits(log, bits_a_second, most_pieces):
    problem = problem_of(rewards=log, replay="in-order", policy="drrb", horizon=50, patience=5)
    world = World(problem, Random(0), Watcher())
    send, waits, world.latency_seconds, free_at = world.send, [], 0.02, [0.0]

    def send_slowly(sender, receiver, data, route):
        if (sender.number, receiver.number) != (HUB, 0):
            send(sender, receiver, data, route)
            return
        free_at[0] = max(free_at[0], world.now) + 8 * len(data) / bits_a_second
        if len(data) > 4_000:
            waits.append(free_at[0] - world.now)
        world.after(free_at[0] - world.now, send, sender, receiver, data, route)

    world.send = send_slowly
    assert finish(world)["reason"] is None
    assert max(waits) < REDIAL_SECONDS and len(waits) <= most_pieces
