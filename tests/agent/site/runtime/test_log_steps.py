"""The decision log's files are written with no lock held, so choices go on in the meantime."""

import json

import numpy as np
import pytest
from choice_support import Site

from meshbandit._config import ExperimentConfig
from meshbandit._config.policy import PolicySettings
from meshbandit._config.scale import Scale
from meshbandit._policies.split.evidence import Allocation
from meshbandit._policies.split.live.messages import PeriodPlan
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.live.sampler import PeriodSampler
from meshbandit._serving.choices import event_log
from meshbandit._site.runtime.decision_log import Author, DecisionLog

CONFIG = ExperimentConfig(["a", "b"], PolicySettings("split"), None, 0, Scale(), "sample")
AUTHOR = Author("north", "tag", CONFIG)


def settle(site, count):
    ids = []
    for _ in range(count):
        chosen = site.choose(0, None)
        assert site.tracker.reward(chosen.serial, 1)
        site.store()
        ids.append(site.tracker.id_of(chosen))
    return ids


def write_the_rest(log, site):
    while site.tracker.outbox:
        log.write(site.tracker, AUTHOR, site.store)
    (path,) = log.folder.glob("*.jsonl")
    return [json.loads(line)["id"] for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("restarts", [False, True])
def test_lines_that_join_a_batch_while_it_is_written_come_after_it(tmp_path, monkeypatch, restarts):
    monkeypatch.setattr(event_log, "_EVENTS_BEFORE_SNAPSHOT", 20)
    site, log = Site(keeps_log=True), DecisionLog(tmp_path)
    ids = settle(site, 2)
    for work in log.steps(site.tracker, AUTHOR, site.store):
        assert not site.tracker.outbox.has_backlog
        ids += settle(site, 200)
        assert site.tracker.outbox.has_backlog
        work()
    if restarts:
        site.restart(0)
    assert write_the_rest(log, site) == ids


def test_a_hole_that_a_power_cut_left_is_written_again(tmp_path):
    site, log = Site(keeps_log=True), DecisionLog(tmp_path)
    ids = settle(site, 10)
    next(log.steps(site.tracker, AUTHOR, site.store))()
    (path,) = tmp_path.glob("*.jsonl")
    data = path.read_bytes()
    path.write_bytes(data[:300] + bytes(512) + data[812:])
    site.restart(0)
    assert write_the_rest(log, site) == ids


@pytest.mark.parametrize("events_before_snapshot", [0, 1_000])
def test_the_periods_left_open_at_the_end_are_logged_a_few_at_a_time(
    tmp_path, monkeypatch, events_before_snapshot
):
    monkeypatch.setattr(event_log, "_EVENTS_BEFORE_SNAPSHOT", events_before_snapshot)
    site = Site(lambda host: PeriodSampler(host, 2, bytes(32)), keeps_log=True)
    log, shares = DecisionLog(tmp_path), Allocation(np.full(2, 0.5).tobytes())
    for number in range(200):
        site.tracker.sampler.open(PeriodPlan(Period(0, number), shares, 0.0, 0.0), np.zeros(2), 0.0)
    site.tracker.end(0)
    site.store()
    while site.tracker.outbox:
        assert len(site.tracker.outbox.peek()) <= 10
        site.restart(0)
        log.write(site.tracker, AUTHOR, site.store)
    written = [json.loads(path.read_bytes()) for path in sorted(tmp_path.glob("periods/*"))]
    assert [(each["period"], each["counted"]) for each in written] == [
        (n, None) for n in range(200)
    ]
    site.restart(0)
    assert site.tracker.sampler.count_open_periods() == 0
