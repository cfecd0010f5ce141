"""The history of the gaps, and the guess at the time that is left."""

import asyncio
from contextlib import nullcontext
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from answer_support import answer_with
from briefing_support import status_of
from msgspec.structs import replace
from support import eventually

from meshbandit._api.http.page.progress import GapHistory, extend, point_of, seconds_left
from meshbandit._results import Gap, LiveStatus, from_json

HOUR = 3_600


def answer_after(requests, gap=0.01, **fields):
    """With this gap, the interval leaves out zero at 90,000 requests."""
    radius = 3 / requests**0.5
    return answer_with(
        {"b": Gap(gap, gap - radius, gap + radius)}, **{"requests": requests, **fields}
    )


def status_after(requests, status="running"):
    return from_json(status_of(answer_after(requests), "default", status), LiveStatus)


def history_of(requests_by_hour):
    points = []
    for hour, requests in enumerate(requests_by_hour):
        extend(points, point_of(answer_after(requests), hour * HOUR))
    return points


def test_the_time_left_goes_by_the_last_days_traffic():
    # 100 requests an hour for two days, and then 1,000 an hour for a day and more.
    requests = [1 + 100 * hour for hour in range(48)] + [5_000 + 1_000 * hour for hour in range(26)]
    points, now = history_of(requests), (len(requests) - 1) * HOUR
    assert seconds_left(answer_after(30_000), points, now) == pytest.approx(60 * HOUR)
    tolerant = answer_after(30_000, gap=0.005, tolerance=0.005)
    assert seconds_left(tolerant, points, now) == pytest.approx(60 * HOUR)


@pytest.mark.parametrize(
    "answer",
    [
        answer_after(2_000, gap=0),
        answer_after(2_000, gap=1e-6),
        answer_after(2_000, decided=True),
        answer_after(1_000),
    ],
    ids=["a tie", "nearly a tie", "decided", "no traffic"],
)
def test_no_time_is_guessed_where_there_is_no_telling(answer):
    assert seconds_left(answer, history_of([1_000]), HOUR) is None


def test_a_long_history_is_bounded_and_spread_over_all_of_it():
    points = history_of(range(1, 2_002))
    assert len(points) == 80 and (points[0].time, points[-1].time) == (0, 2_000 * HOUR)
    assert max(b.time - a.time for a, b in pairwise(points)) < 2.5 * 2_000 * HOUR / 80


def test_the_history_begins_with_the_first_evidence():
    points = []
    assert not extend(points, point_of(replace(answer_after(1), requests=0), 0))
    assert points == []


def test_an_experiment_that_begins_again_has_a_new_history():
    assert [point.requests for point in history_of([10, 20, 5, 6])] == [5, 6]


async def after_looking(folder, status):
    progress, looks = GapHistory(), []
    live = SimpleNamespace(experiments=lambda: ["default"])
    with patch(f"{GapHistory.__module__}.status_of", lambda *_: looks.append(1) or status):
        following = asyncio.create_task(progress.follow(live, nullcontext(), folder))
        await eventually(lambda: looks)
    following.cancel()
    await asyncio.wait([following])
    return progress


async def history_after_looking(folder, status):
    return [point.requests for point in (await after_looking(folder, status)).of(status).history]


async def test_no_time_is_guessed_once_an_experiment_has_ended():
    progress = await after_looking(None, status_after(1_000))
    assert progress.of(status_after(2_000)).seconds_left > 0
    assert progress.of(status_after(2_000, "complete")).seconds_left is None


async def test_the_history_outlives_a_restart_and_its_damage_stops_nothing(tmp_path, caplog):
    assert await history_after_looking(tmp_path, status_after(10)) == [10]
    assert await history_after_looking(tmp_path, status_after(20)) == [10, 20]
    (tmp_path / "progress.sqlite").write_bytes(b"damaged")
    assert await history_after_looking(tmp_path, status_after(30)) == [30]
    assert "will not outlive a restart" in caplog.text
