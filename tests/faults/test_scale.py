"""An agent's work and memory follow its degree, and not the number of sites."""

from faults.scale import costs_at

COSTS = (
    "events in a period",
    "bytes sent in a period",
    "bytes stored in a period",
    "bytes in memory, but for names",
)


def test_costs_grow_with_the_degree_and_not_with_the_mesh():
    small, large, dense = costs_at(8, 3), costs_at(32, 3), costs_at(8, 7)
    for name in COSTS:
        assert large[name][0] < 1.25 * small[name][0], name
    assert dense["events in a period"][0] > 1.2 * small["events in a period"][0]
