"""A/A trials in which a third of the visitors move to another site, and buy there.

    PYTHONPATH=tests python -m faults.moving 2000

prints in how many trials each arm was certified. The bound is 5% of the trials for each.
"""

import sys
from collections import Counter

from faults.shop import Shop
from meshbandit._site.core import events

RATES = {"x": 0.2, "y": 0.5, "z": 0.8}  # By the site at which the visitor buys, whatever the arm.


class QuickShop(Shop):
    slow_tick_seconds = 1.0

    def __init__(self, seed=0, sites=tuple(RATES), **settings):
        usual = {"control": "a", "metric": ("sales[range=0:2]",), "topology": "path"}
        usual |= {"min_duration": 0, "reward_window": 8, "period": 2, "patience": 6}
        super().__init__(seed, sites, **usual | settings)


def trial(seed, seconds=8, per_second=20):
    """The arm that was certified, if any, once every visitor has been counted once."""
    shop = QuickShop(seed)
    for _ in range(seconds):
        for home in shop.sites * per_second:
            shop.visitors += 1
            key = str(shop.visitors)
            first = shop.visit(home, key)
            others = [site for site in shop.sites if site is not home]
            site = shop.random.choice(others) if shop.happens(1 / 3) else home
            assert shop.visit(site, key, first.ticket).arm == first.arm
            if shop.happens(RATES[site.name]):
                shop.track(site, key, "sales", 2, "order", first.ticket)
        for site in shop.sites:
            site.handle(events.Served((0,)))
        shop.wait(1)
    shop.wait_for(
        lambda: shop.sites[0].learner().agreement.confirmed.evidence.requests == shop.visitors
    )
    view = shop.sites[0].experiment().estimates()
    return None if view.decided_at is None else "ab"[view.leader]


def winners(trials):
    return Counter(map(trial, range(trials)))


if __name__ == "__main__":
    print(dict(winners(int(sys.argv[1]))))
