"""The sidecar's status page, in a real browser."""

import asyncio
import os
import re
import shutil

import msgspec
import pytest
from aiohttp import web
from briefing_support import hostile, shop, status_of
from http_support import alone, start_experiment
from live_support import join, live_hub, sidecar
from playwright.async_api import async_playwright, expect
from support import DEADLINE_SECONDS, eventually, free_port

from meshbandit import LiveAgent
from meshbandit._api.http.page import GapHistory, document
from meshbandit._results import LiveStatus, Wording, briefing_of, from_json

MARKUP = "<img src=x onerror=document.title=1>"
expect.set_options(timeout=DEADLINE_SECONDS * 1_000)


@pytest.fixture
async def page():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "Chromium is not installed"
        )
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        yield await browser.new_page()
        await browser.close()


async def test_the_page_follows_a_run(tmp_path, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    arms, sites = ["__proto__", MARKUP, "slow"], ["north", "<b>south</b>"]
    settings = {"policy": ["tally[goal=decide]"], "range": "0:100", "minimize": True, "clip": True}
    values = dict(zip(arms, [70, 20, 999], strict=True))

    def play():
        for agent in north, south:
            for choice in [agent.choose() for _ in range(10)]:
                agent.reward(choice.id, values[choice.arm])
        return north.status()["decided"]

    async with (
        live_hub(tmp_path, sites, arms, **settings) as coordinator,
        sidecar(coordinator, "north") as served,
    ):
        north = LiveAgent(served.agents[0])
        await page.goto(served.url)
        await expect(page.locator(".waiting")).to_contain_text("to join (1 of 2 joined)")
        await expect(page.locator(".answer")).to_have_text("Wait: no data")
        async with join(coordinator, sites[1]) as south:
            await eventually(play)
            await expect(page.locator(".answer")).to_have_text(f"Ship {MARKUP}")
            await expect(page.locator("#neighbours")).to_have_text("<b>south</b>: connected")
        await expect(page.locator("#experiments .arms tbody th")).to_have_text(arms)
        await expect(page.locator("#sites th")).to_have_text(["north", "<b>south</b>"])
        await expect(page.locator("section .cautions")).to_contain_text(
            "slow may look better than it is"
        )
        low, high = (north.status()["estimates"][MARKUP][end] for end in ("low", "high"))
        await expect(page.locator(".leader")).to_contain_text(f"{low:.4g} to {high:.4g}")
        assert await page.locator("img, b").count() == 0 and errors == []
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert set(requests) == {f"{served.url}/", f"{served.url}/experiments"}


async def test_the_page_shows_each_experiment_with_its_shares_gaps_and_time_left(tmp_path, page):
    def play(name, rewards):
        for choice in [live.choose(experiment=name) for _ in range(10)]:
            live.reward(choice.id, rewards[choice.arm])

    async def play_until_shown(locator, name, rewards):
        while not await locator.count():
            play(name, rewards)
            await asyncio.sleep(0.05)

    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    async with alone(tmp_path, arms=[]) as (served, _), asyncio.timeout(DEADLINE_SECONDS):
        live = served.routes.live
        await page.goto(served.url)
        await expect(page.locator("#empty")).to_be_visible()
        slow = {"policy": ["split"], "period": 0.2, "min_duration": 3_600}
        await start_experiment(served, MARKUP, arm_names=["constructor", "new"], **slow)
        await start_experiment(served, "quick", arm_names=["x", "y"], policy=["split"])
        await expect(page.locator("#experiments h2")).to_have_text([MARKUP, "quick"])
        first, second = await page.locator("#experiments section").all()

        await play_until_shown(second.get_by_text("Ship y"), "quick", {"x": 0, "y": 1})
        await expect(second.locator(".leader td").nth(4)).to_have_text("100.0%")
        await expect(second.locator(".time-left")).to_be_empty()

        # With any other reward for the first arm, the first period's draws could put it ahead.
        rewards = {"constructor": 0, "new": 0.005}
        await play_until_shown(first.get_by_text("left at today's traffic"), MARKUP, rewards)
        await play_until_shown(first.locator("figure"), MARKUP, rewards)
        await expect(first.locator(".answer")).to_have_text(re.compile("Wait: new leads, but "))
        await expect(first.locator(".verdict")).to_contain_text("Held: --min-duration asks")
        await expect(first.locator(".time-left")).to_contain_text("the answer is held")
        await expect(first.locator("figcaption")).to_have_text("constructor")
        await expect(first.locator(".candidate td").nth(4)).to_have_text("50.0%")

        await first.locator("summary").click()

        async def shows_the_latest_gap():
            gap = live.status(MARKUP)["gaps"]["constructor"]
            text = " ".join((await first.locator(".candidate td").all_inner_texts())[2:4])
            shown = [float(each) for each in re.findall(r"-?\d[\d.e-]*", text)]
            return shown == pytest.approx([gap["mean"], gap["low"], gap["high"]], rel=0.01)

        while not await shows_the_latest_gap():
            await asyncio.sleep(0.1)
        band, mean = await first.evaluate(
            "section => ['.band', '.mean'].map(part => section.querySelector(part).getBBox())"
            ".map(box => [box.y, box.y + box.height])"
        )
        assert band[0] < mean[0] <= mean[1] < band[1]
        assert await page.locator("img").count() == 0 and errors == []


async def test_the_page_draws_a_launch_and_keeps_what_the_reader_has_opened(page):
    def respond(route):
        if route.request.url.endswith("/experiments"):
            status = statuses[-1] | {
                "progress": GapHistory().of(from_json(statuses[-1], LiveStatus))
            }
            site = {"site": "berlin", "neighbours": {}, "sites": {}, "warnings": []}
            return route.fulfill(body=msgspec.json.encode(site | {"experiments": [status]}))
        headers = {"Content-Type": "text/html", "Content-Security-Policy": document()[1]}
        return route.fulfill(body=document()[0], headers=headers)

    answer, errors = hostile(), []
    briefing, statuses = (
        briefing_of(Wording(answer, experiment=MARKUP)),
        [status_of(answer, MARKUP)],
    )
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    await page.route("**/*", respond)
    await page.set_viewport_size({"width": 360, "height": 800})
    await page.goto("http://127.0.0.1/")
    await expect(page.locator(".answer")).to_have_text(briefing.verdict)
    assert await page.locator("pre").text_content() == briefing.exceptions.command != ""
    states = [row.state for table in briefing.metrics for row in table.rows]
    await expect(page.locator(".lifts td.state")).to_have_text(states)
    harm = page.locator(".lifts").last.locator(".bad")
    bar, margin = [await harm.locator(part).bounding_box() for part in (".interval", ".margin")]
    assert margin["x"] < bar["x"] and bar["width"] > 20
    await page.locator("summary").click()
    await page.locator("pre").click()
    statuses.append(statuses[0] | {"choices": 1_234})
    await expect(page.locator(".facts")).to_contain_text("1,234 choices")
    await expect(page.locator(".arms")).to_be_visible()
    assert await page.evaluate("String(getSelection())") == briefing.exceptions.command
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    assert "8,222" not in await page.content()
    statuses.append(status_of(shop(days=0)))
    await expect(page.locator(".verdict.wait .answer")).to_have_text("Wait: no data")
    await expect(page.locator(".exceptions")).to_be_hidden()
    assert await page.locator("img, .lifts").count() == 0 and errors == []


async def test_the_page_asks_for_the_token(tmp_path, page):
    (tmp_path / "token").write_text("secret")
    async with (
        live_hub(tmp_path) as coordinator,
        sidecar(coordinator, "north", token_file=tmp_path / "token") as served,
    ):
        await page.goto(served.url)
        await expect(page.get_by_role("alert")).to_contain_text("needs its token")
        assert "north" not in await page.content()
        for token, place, text in ("guess", "#problem", "is wrong"), ("secret", "h1", "at north"):
            await page.get_by_label("Bearer token").fill(token)
            await page.get_by_role("button").click()
            await expect(page.locator(place)).to_contain_text(text)
        await page.reload()
        await expect(page.locator("h1")).to_have_text("meshbandit at north")
        assert page.url == f"{served.url}/"


async def test_a_page_of_another_origin_cannot_choose(tmp_path, page):
    async def blank(request):
        return web.Response(text="<p>Another site", content_type="text/html")

    other, port = web.ServerRunner(web.Server(blank)), free_port()
    await other.setup()
    await web.TCPSite(other, "127.0.0.1", port).start()
    post = "url => fetch(url + '/choose', {method: 'POST', mode: 'no-cors'}).catch(() => {})"
    try:
        async with live_hub(tmp_path) as coordinator, sidecar(coordinator, "north") as served:
            for origin, choices in (f"http://127.0.0.1:{port}", 0), (served.url, 1):
                await page.goto(origin)
                await page.evaluate(post, served.url)
                assert LiveAgent(served.agents[0]).status()["choices"] == choices
    finally:
        await other.cleanup()
