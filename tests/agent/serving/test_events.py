"""A visitor's events: how they combine, that each counts once, and that a crash changes nothing."""

import random
from collections import defaultdict

import numpy as np
import pytest
from choice_support import Site
from support import problem_of

from meshbandit import InputError
from meshbandit._base import limits
from meshbandit._config import PolicySettings
from meshbandit._policies.split import Evidence
from meshbandit._policies.split.findings import served_rules
from meshbandit._policies.split.live.messages import PeriodPlan
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.live.sampler import PeriodSampler
from meshbandit._serving import digest_of
from meshbandit._serving.choices import event_log

LIVE = {"live": True, "arm_names": "a,b", "sites": "x"}


def site_with(default_reward=None, **settings):
    problem = problem_of(**LIVE, **settings)
    launch = problem.launch
    site = Site(
        lambda host: PeriodSampler(host, 2, b"secret", launch),
        problem.scale,
        launch=launch,
        window_seconds=100.0,
        default_reward=default_reward,
        clip=True,
    )
    site.allocation = Evidence.begin(
        2, served_rules(PolicySettings("split"), 2, launch, launch.metrics[0].scale)
    ).allocation()
    open_period(site, 0)
    return site


def open_period(site, number, now=0.0):
    site.tracker.sampler.open(PeriodPlan(Period(0, number), site.allocation, now), np.zeros(0), now)
    site.store()


def track(site, key, event, value=1.0, id=None, now=0.0):
    outcomes = site.tracker.outcomes
    own = outcomes.holder_of(key, value, digest_of(id)) if outcomes.takes(event) else None
    is_counted = own is not None and site.tracker.outcomes.track(
        own, event, value, digest_of(id), now
    )
    site.store()
    return is_counted


def sums(site):
    """By metric, over all visitors, in its own units."""
    metrics, books = site.tracker._launch.metrics, site.tracker.sampler.books
    return [
        sum(
            count * metric.scale.from_unit(total / count)
            for period in book.periods.values()
            for count, total in zip(period.rewards.counts, period.rewards.sums, strict=True)
            if count
        )
        for metric, book in zip(metrics, books, strict=True)
    ]


def test_each_way_of_combining():
    specs = [f"{how}[event=e,combine={how},range=-50:100]" for how in ("sum", "max", "first")]
    site = site_with(
        metric=[*specs, "any[event=e,combine=any]", "few[event=e,range=0:40,minimize]"]
    )
    for key in ("buyer", "idler", "refunded"):
        site.choose(0.0, key)
    assert all(track(site, "buyer", "e", value) for value in (30, 50, -10))
    assert track(site, "refunded", "e", -5)
    assert sums(site) == pytest.approx([65, 45, 25, 1, 40])
    assert not track(site, "stranger", "e") and not track(site, "buyer", "other")


def test_each_metric_has_its_own_window():
    site = site_with(metric=["long[event=e,range=0:9]", "short[event=e,range=0:9,window=10]"])
    site.choose(0.0, "visitor")
    assert [track(site, "visitor", "e", now=now) for now in (9, 10, 100)] == [True, True, False]
    assert sums(site) == pytest.approx([2, 1])
    counts = site.tracker.counts.events["e"]
    assert (counts.counted, counts.late, counts.total) == (2, 1, 2)


def test_a_refund_takes_back_what_was_beyond_the_range():
    site = site_with(metric="revenue[range=0:100]")
    site.choose(0.0, "visitor")
    track(site, "visitor", "revenue", 5_000)
    left_out = site.tracker.sampler.current.left_out
    assert left_out.amounts("range", 2).sum() == 2 * 49
    track(site, "visitor", "revenue", -4_950)
    assert sums(site) == pytest.approx([50]) and not left_out.table(2).any()


@pytest.mark.parametrize("seed", range(3))
def test_every_event_counts_once_wherever_the_agent_is_killed(seed, monkeypatch):
    monkeypatch.setattr(event_log, "_EVENTS_BEFORE_SNAPSHOT", 15)
    draw, orders = random.Random(seed), defaultdict(dict)
    site = site_with(metric="revenue[range=-1000:1000]", covariates="spend", segment="vip=true")
    for step in range(600):
        key, id = f"visitor-{draw.randrange(80)}", f"order-{draw.randrange(4)}"
        if draw.random() < 0.3:
            site.choose(0.0, key, None, lambda: None, {"spend": draw.random(), "vip": True})
            orders[key]
        elif track(site, key, "revenue", value := draw.uniform(-20, 90), id):
            assert id not in orders[key]
            orders[key][id] = value
        else:
            assert key not in orders or id in orders[key]
        if step % 100 == 99:
            open_period(site, 1 + step // 100)
        if draw.random() < 0.05:
            before = [
                each.totals().as_sum() for each in site.tracker.sampler.books[0].periods.values()
            ]
            periods = site.restart(0.0).sampler.books[0].periods
            assert [each.totals().as_sum() for each in periods.values()] == before
    assert sums(site) == pytest.approx([sum(sum(own.values()) for own in orders.values())])
    assert site.tracker.counts.events["revenue"].repeated > 0


def test_a_forgotten_visitor_leaves_nothing_in_the_journal():
    site = site_with(metric="orders")
    for visitor in range(200):
        site.choose(0.0, str(visitor))
        track(site, str(visitor), "orders", id="order")
    assert site.disk.rows.scan(bytes(4) + b"v", bytes(4) + b"w")
    site.tracker.end(0)
    while site.tick(200.0) or site.tracker.keys:
        pass
    site.tracker.end(1)
    site.store()
    assert not site.disk.rows.scan(bytes(4) + b"v", bytes(4) + b"w")


def test_events_past_the_limit_are_refused_and_their_repeats_are_not(monkeypatch):
    monkeypatch.setattr(limits, "EVENT_IDS", 3)
    site = site_with(metric="orders[range=0:9]")
    site.choose(0.0, "visitor")
    assert all(track(site, "visitor", "orders", id=id) for id in "abc")
    with pytest.raises(InputError, match="may have 3 events with an id"):
        track(site, "visitor", "orders", id="d")
    assert not track(site, "visitor", "orders", id="a") and track(site, "visitor", "orders")


def test_the_one_reward_works_beside_a_guardrail():
    site = site_with(0.0, control="a", guardrail="errors[minimize,margin=0.1]")
    tracker, chosen = site.tracker, site.choose(0.0, "visitor")
    site.choose(0.0, "idler")
    assert tracker.reward_id(tracker.id_of(chosen), 0.5, 1.0)
    assert not tracker.reward_key("visitor", 0.25, 2.0), "the first reward stands"
    assert track(site, "visitor", "errors", now=3.0) and sums(site) == pytest.approx([0.5, 1])
    assert tracker.sampler.current.left_out.amounts("further", 2).sum() == 2 * 0.25
    site.tick(100.0)
    assert (sum(tracker.counts.rewarded), sum(tracker.counts.imputed)) == (1, 1)
    with pytest.raises(InputError, match="needs a key"):
        site.choose()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"guardrail": "errors[margin=0.1]"}, "name that with --control"),
        ({"control": "c"}, "is not an arm"),
        ({"control": "a", "policy": "tally"}, "use --policy split"),
        ({"control": "a", "guardrail": "errors"}, "harm that must never be shipped"),
        ({"control": "a", "guardrail": "e[margin=nan]"}, "a number above 0"),
        ({"control": "a", "guardrail": "e[margin=2]"}, "guards nothing"),
        ({"control": "a", "guardrail": "e[margin=2%,range=-1:1]"}, "may be negative"),
        ({"control": "a", "guardrail": "e[margin=0.1]", "watch": 0.05}, "never shown safe"),
        ({"metric": "m[margin=0.1]"}, "only a --guardrail"),
        ({"metric": "m[combine=mean]"}, "combine cannot be"),
        ({"metric": "m[rnage=0:5]"}, "did you mean 'range'"),
        ({"metric": "m[range=1:5]"}, "must include 0"),
        ({"metric": "m[range=0:5]", "range": "0:6"}, "is given too"),
        ({"metric": "m[window=soon]"}, "window"),
        ({"metric": "m", "default_reward": 1}, "0 with no event"),
        ({"metric": ["m", "m[combine=any]"]}, "more than once"),
        ({"metric": [f"m{n}" for n in range(13)]}, "12 metrics and guardrails, and not 13"),
        ({"covariates": list("abcdefghi")}, "8 covariates"),
        ({"segment": "n=" + ",".join(map(str, range(33)))}, "32 segments"),
        ({"segment": "device"}, "NAME=VALUE"),
        ({"segment": "site=x"}, "looked at already"),
        ({"metric": "m", "pull": "a:b"}, "have none"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        problem_of(**LIVE, **settings)
