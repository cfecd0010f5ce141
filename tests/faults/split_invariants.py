"""What must hold of split's evidence, whatever the faults and the changes.

The watcher keeps every site's totals of every period. Whenever a site has stored a confirmed state,
it works out for itself what that state must be. It goes by who really took part in each epoch, and
not by the agents' own bookkeeping.
"""

from collections import Counter, defaultdict

import numpy as np

from faults.invariants import Watcher
from meshbandit._mesh.tree import add_sums
from meshbandit._policies.split.evidence.period import PeriodTotals
from meshbandit._policies.split.live import LiveLearner


class SplitWatcher(Watcher):
    """Holds each live split experiment to an audit of its own."""

    def __init__(self):
        super().__init__()
        self.audits, self.counts = {}, Counter()

    def restarted(self, site):
        """Its periods are new objects, which its very first step may settle and let go of."""
        super().restarted(site)
        self.stored(site)

    def stored(self, site):
        for experiment in site.core.experiments or ():
            if experiment.host is not None and isinstance(experiment.host.learner, LiveLearner):
                for book in experiment.tracker.sampler.books:
                    key = experiment.config.name, book.metric
                    if key not in self.audits:
                        self.audits[key] = Audit(site.world, self.counts, book.metric)
                    self.audits[key].look_at(site, experiment)


class Audit:
    """One metric of an experiment. An agent is known by its key, which goes with its journal."""

    def __init__(self, world, counts, metric):
        self.world, self.counts, self.metric = world, counts, metric
        self.served = defaultdict(dict)  # By period and agent.
        self.members = defaultdict(set)  # By epoch, the agents that have stored a proposal in it.
        self.sites, self.leavers, self.has_forked = {}, set(), False
        self.versions = {}  # All that were confirmed anywhere, by epoch and serial.
        self.discarded = set()  # By a private experiment: epochs, and periods that they dropped.
        self.last_masked, self._seen = (-1, 0), {}
        self._began = world.now

    def look_at(self, site, experiment):
        learner, sampler, agent = experiment.host.learner, experiment.tracker.sampler, site.key
        self.sites[agent] = site
        for period, record in sampler.books[self.metric].periods.items():
            self._note_period(period, agent, record)
        if sampler.is_counting:
            shares = sampler.current.allocation.shares
            chances = {arm: pick.probability for arm, pick in sampler._picks.items()}
            assert chances == {arm: share for arm, share in enumerate(shares) if share}, (
                "a site counts requests that it draws under the wrong shares"
            )
        if learner.handovers.state.is_leaving and agent not in self.leavers:
            self.leavers.add(agent)
            for period, records in self.served.items():
                if (
                    agent in records
                    and period not in sampler.books[self.metric].periods
                    and not records[agent].is_sealed
                ):
                    del records[agent]  # It was cut short, and so must not be counted.
        versions = learner.agreement.versions
        self.last_masked = max(self.last_masked, learner.reporting.state.last_masked or (-1, 0))
        if "stored" in versions:
            if not self.members[versions["stored"].epoch]:
                self._note_discards(versions["stored"])
            self.members[versions["stored"].epoch].add(agent)
        if "confirmed" in versions and self._seen.get(agent) != versions["confirmed"].age:
            version = versions["confirmed"]
            self._seen[agent] = version.age
            self._check_version(version)
            self._check_time(version.state)
            if not self.metric:
                self._check_own_count(agent, version.state, sampler.findings().counted)

    def _check_time(self, state):
        """Each restart may gain a tenth of a second."""
        passed = self.world.now - self._began + 0.1 * self.world.counts["crashes"] + 1e-3
        assert state.evidence.seconds <= (state.counted_until or 0) + 1e-3
        assert (state.counted_until or 0) <= passed, "the mesh has counted more time than passed"

    def _note_period(self, period, agent, record):
        others = self.served[period]
        if others.get(agent) is not record:
            first = next(iter(others.values()), record)
            assert first.allocation == record.allocation, "a period was served under other shares"
            others[agent] = record

    def _note_discards(self, first):
        """Whatever an epoch's first version has gone past in that epoch, it has not counted."""
        if first.serial == 0:
            for period in self._periods(None, first.state.last_period(self.metric)):
                if first.state.epoch_that_counted(period, self.metric) == first.epoch:
                    assert period <= self.last_masked, "a period was discarded for no reason"
                    self.discarded.add((first.epoch, period))
                    self.counts["masked periods discarded"] += 1

    def _check_version(self, version):
        if version.age in self.versions:
            assert self.versions[version.age] == version, "two sites hold different verdicts"
            return
        earlier = [each for each in self.versions.values() if each.age < version.age]
        later = [each for each in self.versions.values() if each.age > version.age]
        self.versions[version.age] = version
        if earlier:
            self._check_step(max(earlier, key=lambda each: each.age), version)
        if later:
            self._check_step(version, min(later, key=lambda each: each.age))

    def _check_step(self, older, newer):
        """The newer state must be the older one plus what was served in the periods between."""
        before, after = older.state, newer.state
        counted_by = [
            [
                state.epoch_that_counted(period, self.metric)
                for period in self._periods(None, before.last_period(self.metric))
            ]
            for state in (before, after)
        ]
        is_begun_again = not after.evidence.revision and after.evidence != before.evidence
        is_older = after.evidence.revision < before.evidence.revision
        if counted_by[0] != counted_by[1] or is_older or is_begun_again:
            assert all(map(self._is_forgotten, self.members[older.epoch])), (
                "two sites hold different verdicts for one period"
            )
            self.has_forked = True
            self.counts["evidence lost with all its holders"] += 1
            return
        if self.has_forked:
            return
        periods = self._periods(before.last_period(self.metric), after.last_period(self.metric))
        parts = [
            self._parts(period, after.epoch_that_counted(period, self.metric)) for period in periods
        ]
        if self.metric:
            self._check_measured(parts, before.evidence, after.evidence)
            return
        least = sum(each.requests for own, _ in parts for each in own)
        inherited = sum(each.requests for _, handed in parts for each in handed)
        added = after.evidence.requests - before.evidence.requests
        assert added <= least + inherited, "requests were counted twice"
        assert added >= least, "a member's requests were left out"
        self.counts["periods counted"] += len(periods)
        self.counts["periods from an earlier epoch"] += sum(
            period.epoch < after.epoch_that_counted(period, self.metric) for period in periods
        )
        self.counts["requests counted through a delegate"] += added - least
        rules = before.evidence.rules
        if added == least + inherited and not (rules.min_duration or rules.guardrails):
            self._replay(before.evidence, [own + handed for own, handed in parts], after.evidence)

    def _check_measured(self, parts, before, after):
        """A metric that does not decide has only its totals, of the periods that compared arms."""

        def totals(records):
            compared = [each for each in records if np.count_nonzero(each.allocation.shares) > 1]
            compared = [each for each in compared if not each.allocation.is_decided]
            scores = (each.totals().scores[each.allocation.shares > 0].sum() for each in compared)
            return np.array([sum(each.requests for each in compared), sum(scores)])

        def stored(evidence):
            pairs = evidence.measures.metrics[self.metric]
            tables = [pairs._rows(key) for key in pairs.tables]
            return np.array([sum(t[0, 0] for t in tables), sum(t[:, 2].sum() for t in tables)])

        least = totals(each for own, _ in parts for each in own)
        most = least + totals(each for _, handed in parts for each in handed)
        added = stored(after) - stored(before)
        assert least[0] <= added[0] <= most[0], "a metric has other visitors than the members had"
        if added[0] == most[0]:
            assert np.allclose(added, most, atol=1e-5), "a metric has other values than there were"
            self.counts["visitors audited on a further metric"] += round(added[0])

    def _replay(self, evidence, periods, expected):
        """A change of arms may have come between any two periods, so each place is tried."""
        periods = [records for records in periods if records]
        changes = (expected.revision - evidence.revision) - (expected.periods - evidence.periods)
        if changes > 1:
            self.counts["verdicts with too many changes of arms to replay"] += 1
            return

        def replayed(place):
            changed = _counted(evidence, periods[:place]).with_arms(expected.arms, expected.retired)
            return _counted(changed, periods[place:])

        places = range(len(periods) + 1 if changes else 1)
        assert any(_is_same(replayed(place), expected) for place in places), (
            "the evidence is not that of the periods, under the shares that they were served with"
        )
        self.counts["verdicts replayed"] += 1
        self.counts["verdicts replayed across a change of arms"] += changes

    def _periods(self, after, up_to):
        return [
            period
            for period in sorted(self.served)
            if up_to is not None and period <= up_to and (after is None or period > after)
        ]

    def _parts(self, period, epoch):
        """The members' records, which must be counted, and the leavers', which may."""
        records, members = self.served[period], self._counted_agents(period, epoch)
        own = [record for agent, record in records.items() if agent in members]
        assert not any(each.waiting for each in own), "a period was counted before it had settled"
        gone = (self.leavers - members) & records.keys()
        return own, [records[agent] for agent in gone if records[agent].requests]

    def _counted_agents(self, period, epoch):
        return set() if (epoch, period) in self.discarded else self.members[epoch]

    def _check_own_count(self, agent, state, counted):
        if self.has_forked or agent in self.leavers:
            return
        expected = sum(
            self.served[period][agent].requests
            for period in self._periods(None, state.last_period(self.metric))
            if agent in self.served[period]
            and agent in self._counted_agents(period, state.epoch_that_counted(period, self.metric))
        )
        assert counted == expected, "a site is wrong about which of its requests were counted"

    def _is_forgotten(self, agent):
        """Whether its journal is gone, or an operator has given its site up or to another agent."""
        site, session = self.sites[agent], self.world.hub.session
        admitted = session.agents.admissions.by_site.get(site.number)
        is_removed = session.record.sites[site.number].membership == "removed"
        return site.key != agent or is_removed or admitted is None or admitted.identity != agent


def _counted(evidence, periods):
    for records in periods:
        numbers, left_out, *segments = map(np.array, add_sums(e.totals().as_sum() for e in records))
        totals = PeriodTotals.of_sum(
            numbers, left_out, 0, segments, is_exact=evidence.rules.is_exact
        )
        evidence = evidence.count(records[0].allocation, totals)
    return evidence


def _is_same(first, second):
    """But for rounding, since the sites' totals are added in another order, or masked."""
    return _verdict(first) == _verdict(second) and all(
        np.allclose(own._rows, theirs._rows, atol=1e-6)
        for own, theirs in zip(first.comparisons, second.comparisons, strict=True)
    )


def _verdict(evidence):
    arms = [comparison.arms for comparison in evidence.comparisons]
    return evidence.winner, evidence.candidates, evidence.error_bound, arms


def is_drained(site):
    """Whether a site holds no request of any split experiment that may yet be counted."""
    learners = [site.learner(each.config.name) for each in site.core.experiments or ()]
    return site.is_up and not any(
        learner.handovers.inherited
        or any(each.requests for book in learner.sampler.books for each in book.periods.values())
        for learner in learners
        if isinstance(learner, LiveLearner)
    )


def check_requests(world, name, summary):
    """The sites' own counts add up to the evidence. One that is gone may not know its last."""
    counts, audit = summary["site_requests"].values(), world.watcher.audits.get((name, 0))
    counted, waiting = (sum(each[kind] for each in counts) for kind in ("counted", "waiting"))
    assert all(each["uncounted"] >= each["passed_over"] >= 0 for each in counts)
    if audit is not None and not audit.has_forked:
        assert counted <= summary["requests"], "the sites claim more than the evidence holds"
        if not summary["incomplete_sites"]:
            assert summary["requests"] <= counted + waiting, "the counts do not add up"
            parts = ("requests", "uncounted_requests", "waiting_requests")
            served = sum(each["served"] for each in counts)
            assert sum(map(summary.get, parts)) == served, "the result's totals do not add up"
            world.counts["results with every request accounted for"] += not waiting
