"""Split on six regions with very uneven traffic: from their table, and live through sidecars."""

import asyncio
import csv
import json
import math
import random
import re
from collections import deque

import pytest
from live_support import call
from support import cli, free_port, summary_of, until

WINDOW_SECONDS = 10
REQUESTS_IN_A_TURN = 1_000  # Over all regions, on average.
TURNS_IN_A_DAY = 100
MOST_REQUESTS = 3_000_000


@pytest.mark.system
def test_a_run_on_the_weighted_table_certifies_the_wallet(tmp_path, shared_data):
    summary = summary_of(
        *("run", "--means", shared_data / "means/regions.csv", "--horizon", 2_000_000),
        *("--weights", shared_data / "weights/regions.csv"),
        cwd=tmp_path,
    )
    assert (summary["policy"], summary["decided"], summary["best_arm"]) == ("split", True, "wallet")
    assert sum(summary["pulls"]["af-south"].values()) == pytest.approx(8_000, abs=1)
    losing = summary["site_means"]["ap-south"]
    assert losing["short-form"] > losing["wallet"]


class Region:
    """Visitors who come and buy with the time of day. Only purchases are reported, and late."""

    def __init__(self, name, rates, share, hour):
        self.name, self.port, self.requests, self.purchases = name, free_port(), 0, 0
        self._rates, self._share, self._hour = rates, share, hour
        self._random, self._due, self._late = random.Random(name), 0.0, deque([[], []])

    async def connect(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self.port)

    async def disconnect(self):
        self._writer.close()
        await self._writer.wait_closed()

    async def take_turn(self, turn):
        angle = 2 * math.pi * turn / TURNS_IN_A_DAY
        self._due += REQUESTS_IN_A_TURN * self._share * (1 + 0.6 * math.sin(angle + self._hour))
        choices = await self._post("/choose", [{}] * (int(self._due) - self.requests))
        self.requests += len(choices)
        level = 1 + 0.3 * math.cos(angle)
        buyers = [c for c in choices if self._random.random() < level * self._rates[c["arm"]]]
        self._late.append([{"id": choice["id"], "value": 1} for choice in buyers])
        await self._report(self._late.popleft())

    async def report_last_purchases(self):
        """Without them the last visitors would look as if the winner had stopped selling."""
        await self.connect()
        while self._late:
            await self._report(self._late.popleft())
        await self.disconnect()

    async def _report(self, purchases):
        answers = await self._post("/reward", purchases)
        self.purchases += sum(answer["accepted"] for answer in answers)

    async def _post(self, path, bodies):
        """All the requests are written at once, as many visitors' would be."""
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
        texts = map(json.dumps, bodies)
        self._writer.write("".join(f"{head}{len(text)}\r\n\r\n{text}" for text in texts).encode())
        answers = []
        for _ in bodies:
            headers = await self._reader.readuntil(b"\r\n\r\n")
            length = int(re.search(rb"(?i)content-length: (\d+)", headers)[1])
            answers.append(json.loads(await self._reader.readexactly(length)))
            assert headers.startswith(b"HTTP/1.1 200"), answers[-1]
        return answers

    def status(self):
        return until(lambda: call(self.port, "GET", "/status"))


def read_regions(folder):
    with (folder / "weights/regions.csv").open() as file:
        weights = {row["site"]: float(row["weight"]) for row in csv.DictReader(file)}
    with (folder / "means/regions.csv").open() as file:
        rates = {row.pop("site"): row for row in csv.DictReader(file)}
    return [
        Region(
            name, {a: float(r) for a, r in row.items()}, weights[name] / sum(weights.values()), hour
        )
        for hour, (name, row) in enumerate(rates.items())
    ], list(rates["us-east"])


async def serve_until(regions, turns, is_done):
    for region in regions:
        await region.connect()
    for turn in turns:
        await asyncio.gather(*(region.take_turn(turn) for region in regions))
        if turn % 20 == 0 and is_done():
            break
    for region in regions:
        await region.disconnect()


@pytest.mark.long
@pytest.mark.timeout(1_800)  # About half a million requests, each over HTTP.
async def test_six_sidecars_certify_the_wallet_although_the_root_is_killed(
    tmp_path, start, shared_data
):
    regions, arms = read_regions(shared_data)
    url, names = f"tcp://127.0.0.1:{free_port()}", ",".join(region.name for region in regions)
    coordinator = start(
        *("coordinator", "--live", "--bind", url, "--out", "result", "--no-report"),
        *("--sites", names, "--arm-names", ",".join(arms), "--topology", "star"),
        *("--weights", "traffic", "--reward-window", WINDOW_SECONDS, "--min-duration", 0),
    )

    def start_sidecar(region):
        flags = "--site", region.name, "--http", region.port, "--state", region.name
        return start("agent", "--join", url, *flags, MESHBANDIT_HTTP_TOKEN="")

    sidecars, root = [start_sidecar(region) for region in regions], regions[0]
    until(lambda: all(region.status()["rounds"] for region in regions))
    assert len(root.status()["neighbours"]) == 5  # The centre of the star is the root.
    turns = iter(range(MOST_REQUESTS // REQUESTS_IN_A_TURN))

    await serve_until(regions, turns, lambda: root.status()["requests"] > 10_000)
    before = root.status()
    assert not before["decided"] and before["pending"] > 0
    sidecars[0].kill()
    sidecars[0] = start_sidecar(root)
    assert root.status()["requests"] >= before["requests"]
    await serve_until(regions, turns, lambda: all(each.status()["decided"] for each in regions))
    for region in regions:
        await region.report_last_purchases()

    served = sum(region.requests for region in regions)
    until(lambda: all(region.status()["requests"] == served for region in regions))
    assert cli("stop", "--join", url).returncode == 0
    assert [process.wait() for process in (coordinator, *sidecars)] == [0] * 7
    summary = json.loads((tmp_path / "result" / "summary.json").read_text())
    assert (summary["decided"], summary["best_arm"]) == (True, "wallet")
    print(f"certified after {summary['requests_to_decision']:,} of {served:,} requests")
    assert (summary["requests"], summary["uncounted_requests"]) == (served, 0)
    for region in regions:
        assert summary["site_requests"][region.name]["counted"] == region.requests
    purchases = sum(counts["rewarded"] for counts in summary["rewards"].values())
    assert purchases == sum(region.purchases for region in regions) > 0.03 * served
    assert summary["communication"]["messages"] < 30 * summary["communication"]["rounds"]
    assert summary["warnings"] == []
    assert not any("Traceback" in process.stderr for process in (coordinator, *sidecars))
