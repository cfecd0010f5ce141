"""A split experiment with no traffic spends little on periods."""

from faults.test_split_stories import busy_world, status


def test_periods_grow_long_without_traffic_and_short_again_with_it():
    world = busy_world(period=600.0)

    def periods_in(seconds):
        before = status(world.sites[0])["rounds"]
        world.wait(seconds)
        return status(world.sites[0])["rounds"] - before

    assert periods_in(5) >= 5
    world.has_traffic = False
    world.wait(6)
    assert periods_in(20) <= 2
    world.has_traffic = True
    assert periods_in(10) >= 4
