"""At steady traffic no single step does much work, since requests wait behind each step."""

from choice_support import Site

from meshbandit._storage import Changes


def test_windows_end_and_rows_are_written_a_few_at_a_time():
    def step(call, now):
        """How many windows it ended, and how many rows it wrote."""
        before = sum(site.tracker.counts.missing)
        call(now)
        site.tracker.add_changes(changes := Changes())
        site.disk.apply(changes)
        return sum(site.tracker.counts.missing) - before, len(changes.rows)

    site, steps = Site(window_seconds=1_000), []
    for now in range(2_500):
        steps.append(step(site.tracker.choose, now))
        if now % 100 == 0:
            steps.append(step(site.tracker.expire, now))
    ended, rows = zip(*steps, strict=True)
    assert max(ended) == 1 and 0 < max(rows) < 110
    assert (sum(ended), site.tracker.pending) == (1_500, 1_000)
    counts = site.tracker.counts
    assert site.restart(2_499).counts == counts
