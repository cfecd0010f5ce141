"""The report in a real browser: offline, legible, and with names that stay text."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from briefing_support import hostile, saved
from playwright.sync_api import sync_playwright
from report_support import ODD_NAMES, odd_simulation, simulated
from support import DEADLINE_SECONDS

from meshbandit_lab._report import write_report

# Everything that the tests ask about, read in one visit.
INSPECT = """() => {
  const all = selector => [...document.querySelectorAll(selector)];
  const texts = selector => all(selector).map(each => each.textContent.trim());
  const boxes = selector => all(selector).map(each => each.getBoundingClientRect().toJSON());
  const page = document.documentElement;
  return {
    overflow: page.scrollWidth - page.clientWidth,
    foreign: all("script, img, link, iframe").length,
    headings: texts("h2"),
    arms: texts("#arms tbody th"),
    sites: texts("#sites tbody th"),
    nodeNames: texts("#graph circle title"),
    chart: boxes("#regret svg")[0],
    drawing: boxes("#graph svg")[0],
    nodes: boxes("#graph circle"),
    columnLabels: boxes("#sites thead span"),
    rowLabels: boxes("#sites tbody th"),
    cell: boxes("#sites td")[0],
    colours: new Set(all("#sites td").map(each => getComputedStyle(each).backgroundColor)).size,
    favourites: all("#sites .own").length,
    intervals: boxes("#arms .wide .bar"),
    estimates: boxes("#arms .wide .dot"),
    lifts: boxes(".lifts .interval"),
    liftEstimates: boxes(".lifts circle"),
    noChange: boxes(".lifts .no-change")[0],
    liftNames: texts(".lifts tbody .arm"),
    paper: getComputedStyle(document.body).backgroundColor,
    departures: boxes("#arms .time .bar"),
  };
}"""


@pytest.fixture(scope="module")
def look():
    """Opens a result's page. Playwright keeps an event loop running, so it gets its own thread."""
    with ThreadPoolExecutor(1) as thread:

        def call(function, *arguments, **options):
            return thread.submit(function, *arguments, **options).result()

        playwright = call(lambda: sync_playwright().start())
        try:
            browser = call(playwright.chromium.launch, executable_path=find_chromium(playwright))
            yield lambda folder, width=1100, scheme="light": call(
                inspect, browser, write_report(folder), width, scheme
            )
            call(browser.close)
        finally:
            call(playwright.stop)


def find_chromium(playwright):
    names = ("chromium", "chromium-browser", "google-chrome")
    for path in (*map(shutil.which, names), playwright.chromium.executable_path):
        if path and Path(path).exists():
            return path
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up("no Chromium found: install it, or run `playwright install chromium`")


def inspect(browser, path, width, scheme):
    page = browser.new_page(
        viewport={"width": width, "height": 900}, offline=True, color_scheme=scheme
    )
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri(), timeout=1_000 * DEADLINE_SECONDS)
    seen = page.evaluate(INSPECT)
    page.close()
    assert requests == [path.as_uri()] and complaints == []
    assert seen["overflow"] == 0 and seen["foreign"] == 0
    return seen


def test_every_part_is_drawn(look, tmp_path):
    seen = look(simulated(tmp_path, trials=1, horizon=20_000))
    assert seen["headings"] == [
        "Regret",
        "Arms",
        "Where sites disagree",
        "The mesh",
        "Communication",
        "The paper's bounds",
    ]
    assert seen["chart"]["width"] > 900 and seen["chart"]["height"] > 250
    assert (len(seen["nodes"]), seen["favourites"], len(seen["intervals"])) == (8, 8, 10)
    assert seen["colours"] > 8
    for interval, estimate in zip(seen["intervals"], seen["estimates"], strict=True):
        assert interval["left"] < estimate["left"] + estimate["width"] / 2 < interval["right"]
    runner_up, *_, worst = seen["departures"]
    assert runner_up["left"] == worst["left"] and runner_up["width"] > 3 * worst["width"]


@pytest.mark.parametrize("width", [1100, 390])
def test_names_stay_text_and_do_not_widen_the_page(look, tmp_path, width):
    seen = look(odd_simulation(tmp_path), width)
    for part in ("arms", "sites", "nodeNames"):
        assert sorted(seen[part]) == sorted(ODD_NAMES)


@pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (360, "dark")])
def test_a_launch_has_its_lifts_drawn_and_nothing_for_researchers(look, tmp_path, width, scheme):
    answer = hostile()
    saved(tmp_path, answer, ODD_NAMES[1])
    seen = look(tmp_path, width, scheme)
    assert not {"Regret", "The mesh", "Communication", "The paper's bounds"} & {*seen["headings"]}
    assert sorted(seen["liftNames"]) == sorted([*answer.estimates] * 2) and len(seen["lifts"]) == 6
    for interval, estimate in zip(seen["lifts"], seen["liftEstimates"], strict=True):
        assert interval["left"] < estimate["left"] + estimate["width"] / 2 < interval["right"]
    assert seen["noChange"]["left"] < seen["lifts"][0]["left"] < seen["lifts"][0]["right"] < width
    assert (seen["paper"] == "rgb(255, 255, 255)") == (scheme == "light")


def test_two_hundred_sites_and_a_hundred_arms_stay_legible(look, tmp_path):
    seen = look(simulated(tmp_path, agents=200, arms=100, topology="grid", trials=2, horizon=300))
    assert (len(seen["sites"]), len(seen["arms"]), len(seen["nodes"])) == (200, 100, 200)
    assert seen["cell"]["width"] >= 8 and seen["cell"]["height"] >= 8
    for labels, start, end in (("columnLabels", "left", "right"), ("rowLabels", "top", "bottom")):
        for one, following in zip(seen[labels], seen[labels][1:], strict=False):
            assert one[start] + 8 <= one[end] <= following[start] + 0.5
    frame, nodes = seen["drawing"], seen["nodes"]
    for place, node in enumerate(nodes):
        assert frame["left"] < node["left"] < node["right"] < frame["right"]
        assert frame["top"] < node["top"] < node["bottom"] < frame["bottom"]
        assert all(
            max(abs(node["x"] - other["x"]), abs(node["y"] - other["y"])) > node["width"]
            for other in nodes[:place]
        )
