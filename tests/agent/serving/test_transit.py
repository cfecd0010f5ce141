"""The events that wait for other sites are stored once each, however long the backlog."""

import random

from meshbandit._mesh.messages import SentEvent
from meshbandit._serving.choices.records import Delivered, Forwarded
from meshbandit._serving.choices.transit import Transit, TransitState
from meshbandit._storage import Changes, Stored, dumps, read_schema


def test_a_snapshot_writes_only_new_events_and_a_restart_has_those_that_wait():
    draw, disk, expected = random.Random(0), Stored(), {1: [], 2: []}
    transit, new = Transit(disk.rows, 0, TransitState()), 0
    for number in range(3_000):
        home, luck = draw.choice([1, 2]), draw.random()
        if luck < 0.85:
            expected[home].append(sent := SentEvent("start", number, b"stub", "sale", 1.0, b""))
            transit.on_forwarded(Forwarded(home, sent))
            new += len(dumps(sent))
        elif luck < 0.9 and expected[home]:
            count = min(draw.randint(1, 30), len(expected[home]))
            del expected[home][:count]
            transit.on_delivered(Delivered(home, count))
        else:
            state = dumps(transit.spill(changes := Changes()))
            disk.apply(changes)
            assert len(state) + sum(map(len, changes.rows.values())) < new + 60
            restarted, new = Transit(disk.rows, 0, read_schema(state, TransitState)), 0
            assert restarted.queues == {home: queue for home, queue in expected.items() if queue}
            assert restarted.size == transit.size
            transit = draw.choice([transit, restarted])
    assert transit.size and len(disk.rows)
    transit.clear()
    changes = Changes()
    assert transit.spill(changes) == TransitState()
    disk.apply(changes)
    assert not len(disk.rows)
