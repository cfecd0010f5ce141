"""What the tests of live choices share: a simple sampler, and a site that can crash."""

import random
from itertools import count

import numpy as np

from meshbandit._config.scale import Scale
from meshbandit._serving import ChoiceTracker, Pick, PlanFiller, Sampler
from meshbandit._storage import Changes, Stored


class Dice(Sampler):
    """Draws by fixed shares, and remembers the reward of each counted choice."""

    State = dict[int, float | None]
    Event = None

    def __init__(self, host, shares=(0.5, 0.5), weights=None):
        super().__init__(host, len(shares))
        self.shares, self.weights = np.array(shares), weights or shares
        self.settled, self.left_outs = {}, []
        self._random = random.Random(0)

    def pick(self, serial, room):
        arms = self.arms_in_play()
        (arm,) = self._random.choices(arms, [self.weights[arm] for arm in arms])
        share = float(self.shares[arm])
        return Pick(arm, room > 0, share, 0, 1, 1 / share if room else 0.0)

    def arms_in_play(self):
        return [arm for arm in np.flatnonzero(self.shares).tolist() if arm not in self.retired]

    def on_chosen(self, serial, pick, time):
        assert serial not in self.settled

    def on_settled(self, serial, pick, reward, outcome):
        assert serial not in self.settled, "a choice was settled twice"
        self.settled[serial] = reward

    def on_left_out(self, pick, cause, amount):
        self.left_outs.append((pick.arm, cause, amount))

    def apply(self, event):
        raise AssertionError("it has no events")

    def snapshot(self):
        return self.settled

    def restore(self, state):
        self.settled = state

    is_ready = False

    def awaited(self):
        return 0


def dice(*details):
    return lambda host: Dice(host, *details)


def filler(*details):
    return lambda host: PlanFiller(host, *details)


class Site:
    """A tracker whose journal is in memory. Each start has a nonce of its own."""

    _starts = count()

    def __init__(self, make_sampler=Dice, scale=None, disk=None, now=0.0, **options):
        self.disk = disk or Stored()
        self._make_sampler, self._scale, self._options = make_sampler, scale or Scale(), options
        self.restart(now)

    def restart(self, now):
        self.tracker = ChoiceTracker(
            self._make_sampler,
            self._scale,
            nonce=f"n{next(self._starts)}",
            journalled=True,
            **self._options,
        )
        self.tracker.restore(self.disk, now)
        self.store()
        return self.tracker

    def store(self):
        self.tracker.add_changes(changes := Changes())
        self.disk.apply(changes)

    def choose(self, now=0.0, *details):
        chosen = self.tracker.choose(now, *details)
        self.store()
        return chosen

    def tick(self, now):
        has_more = self.tracker.expire(now)
        self.store()
        return has_more
