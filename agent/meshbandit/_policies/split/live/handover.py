"""Lets a site leave at once, although its last periods will be counted only days later.

It hands their totals to a neighbour, its delegate, which reports them in later epochs. Copies may
end up at several sites, and another epoch may begin before the site has gone. So every holder makes
a claim when an epoch begins, and the root names one holder for each site. No totals are then
reported twice.
"""

from collections.abc import Iterator

from msgspec import Struct

from meshbandit._mesh.tree import Tree
from meshbandit._policies.split.live.messages import Claim, Handover, Subtotal
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.live.sampler import PeriodSampler
from meshbandit._storage import StoredDict

Key = tuple[int, Period, int]  # The site that served the requests, their period, and the metric.


class HandoverState(Struct, forbid_unknown_fields=True):
    """What a site has handed over and been handed."""

    is_leaving: bool = False
    has_handed_over: bool = False  # From then on its delegates keep the count of its requests.
    last_sent: Key | None = None  # In this epoch.
    last_sequence: int = 0  # That message's number on the delegate's channel.
    inherited_in: dict[int, int] = {}  # By site, the epoch in which its totals came here.
    counted_for: dict[int, int] = {}  # By site, its requests that were counted through this one.


class Handovers:
    """Both ends of a handover: the site that leaves, and the delegate."""

    def __init__(self, tree: Tree, sampler: PeriodSampler) -> None:
        self.inherited: StoredDict[Key, Subtotal] = StoredDict("inherited", Key, Subtotal)
        self.state, self._sampler = HandoverState(), sampler
        self.begin_epoch(tree)

    def begin_epoch(self, tree: Tree) -> None:
        self._tree = tree
        self._delegate = tree.parent or next(iter(tree.reporters), None)
        self.state.last_sent, self.state.last_sequence = None, 0

    def claims(self) -> dict[int, Claim]:
        """A member's claim to its own totals is always the newest."""
        tree, epochs = self._tree, self.state.inherited_in
        claims = {site: Claim(epochs[site], tree.site) for site, *_ in self.inherited}
        if self.state.has_handed_over:
            claims[tree.site] = Claim(tree.epoch, tree.site)
        return claims

    def hear(self, handover: Handover) -> None:
        key = handover.site, handover.totals.period, handover.totals.metric
        if handover.site != self._tree.site:
            if key not in self.inherited:
                self.state.last_sent = None  # A delegate that is leaving too must pass this one on.
            self.inherited.put(key, handover.totals)
            self.state.inherited_in[handover.site] = self._tree.epoch

    def totals(self, period: Period, sites: list[int], metric: int) -> list[Subtotal]:
        """What these sites served in a period, as far as they have handed it over."""
        keys = ((site, period, metric) for site in sites)
        return [self.inherited[key] for key in keys if key in self.inherited]

    def release(self, key: Key, was_counted: bool) -> None:
        counted_for, (site, _, metric) = self.state.counted_for, key
        if was_counted and not metric:
            requests = round(self.inherited[key].sum[0][0])
            counted_for[site] = counted_for.get(site, 0) + requests
        self.inherited.put(key, None)

    def advance(self) -> bool:
        """Send the delegate as much as its channel takes, and say whether that was anything."""
        state, delegate = self.state, self._delegate
        if not state.is_leaving or delegate is None or self._sampler.awaited():
            return False
        has_sent = False
        for key in self._unsent():
            if not Tree.has_room(delegate):
                break
            site, period, metric = key
            is_own = site == self._tree.site
            totals = self._sampler.books[metric].subtotal(period) if is_own else self.inherited[key]
            self._tree.send([delegate], Handover(site, totals))
            state.last_sent, state.last_sequence = key, delegate.sent
            state.has_handed_over = has_sent = True
        return has_sent

    @property
    def is_complete(self) -> bool:
        """Whether the delegate has stored all that this site holds."""
        delegate = self._delegate
        if delegate is None or not self.state.is_leaving:
            return self.state.is_leaving
        return delegate.delivered >= self.state.last_sequence and next(self._unsent(), None) is None

    def _unsent(self) -> Iterator[Key]:
        own = [
            (self._tree.site, each.period, book.metric)
            for book in self._sampler.books
            for each in book.periods.values()
            if each.requests
        ]
        last = self.state.last_sent
        return (key for key in sorted([*own, *self.inherited]) if last is None or key > last)
