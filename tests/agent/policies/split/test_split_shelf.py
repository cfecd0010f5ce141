"""Open periods that are packed away behave as if they were not, and cost by what was served."""

import random
import tracemalloc

import numpy as np
import pytest
from choice_support import Site

from meshbandit._policies.split.evidence.contest import Rules
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._policies.split.live import sampler as sampling
from meshbandit._policies.split.live.messages import PeriodPlan
from meshbandit._policies.split.live.periods import Period
from meshbandit._storage import Changes, dumps


class SplitSite(Site):
    def __init__(self, arms, window_seconds):
        self.evidence, self.opened = Evidence.begin(arms, Rules(delta=0.05)), 0
        super().__init__(
            lambda host: sampling.PeriodSampler(host, arms, b"secret"),
            window_seconds=window_seconds,
        )

    def open_period(self, now):
        plan = PeriodPlan(Period(0, self.opened), self.evidence.allocation(), now)
        self.tracker.sampler.open(plan, np.full(self.evidence.arms, np.nan), now)
        self.opened += 1


def story(seed):
    """All that can be seen of the periods, now and then, through late rewards and restarts."""
    draw, site, ids, seen, pauses = random.Random(seed), SplitSite(3, 150), [], [], 0
    site.open_period(0.0)
    for now in map(float, range(600)):
        tracker, luck = site.tracker, draw.random()
        sampler = tracker.sampler
        (book,) = sampler.books
        closed = [name for name in book.periods if name != sampler.current.period]
        if luck < 0.15:
            site.open_period(now)
        elif luck < 0.55:
            ids.append(tracker.id_of(tracker.choose(now)))
        elif luck < 0.8 and ids:
            tracker.reward_id(ids.pop(draw.randrange(len(ids))), draw.random(), now)
        elif luck < 0.84 and closed:
            sampler.seal(book, closed[0])
            sampler.release(book, closed[0], True, site.evidence)
        elif 0.84 < luck < 0.85:
            tracker.set_pauses(pauses := pauses + 1, now)
        elif luck > 0.9:
            tracker._log.needs_snapshot = True
        site.tick(now)
        if now % 20 == 0:
            site.restart(now)
        seen.append((site.tracker.sampler.findings(), site.tracker.sampler.awaited()))
    periods = site.tracker.sampler.books[0].periods
    return len(periods.ready), repr(seen), [dumps(each) for each in periods.values()]


@pytest.mark.parametrize("seed", range(2))
def test_packing_changes_nothing(seed, monkeypatch):
    monkeypatch.setattr(sampling, "_READY_NUMBERS", 10**9)
    ready, *expected = story(seed)
    monkeypatch.setattr(sampling, "_READY_NUMBERS", 0)
    few, *found = story(seed)
    assert found == expected and few <= 2 < 40 < ready


def test_with_many_arms_memory_and_snapshots_follow_what_was_served():
    def serve(periods):
        for _ in range(periods):
            site.open_period(0)
            site.choose()
        site.tracker._log.needs_snapshot = True
        site.tracker.choose(0)
        site.tracker.add_changes(changes := Changes())
        site.disk.apply(changes)
        return sum(len(row or b"") for row in changes.rows.values())

    site = SplitSite(4_096, 1_000)
    first = serve(5)
    tracemalloc.start()
    serve(4)
    before = tracemalloc.get_traced_memory()[0]
    later = serve(20)
    gained = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert gained / 20 < 10_000 and later < 1.2 * first
    assert len(site.restart(0).sampler.books[0].periods) == 29
    assert site.disk.rows.scan(b"\0\0\0\0p", b"\0\0\0\0q")
    site.tracker.end(0)
    for _ in range(29):  # Each write drops a few.
        site.store()
    assert not site.disk.rows.scan(b"\0\0\0\0p", b"\0\0\0\0q")
