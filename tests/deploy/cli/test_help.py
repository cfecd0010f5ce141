"""What each command's help offers."""

import re

from support import cli

from meshbandit._policies import built_in
from meshbandit_coordinator._settings import EXPERIMENT_SETTINGS, SETTINGS, flag

USUAL = ["--arm-names", "--range", "--minimize", "--control", "--metric", "--guardrail"]
USUAL += ["--tolerance", "--min-duration", "--reward-window", "--exposure"]
INNER_WORKINGS = {"--radius", "--mixing", "--perron-beta", "--q", "--interval"}


def settings_in_help(*words):
    text = cli(*words, "--help", COLUMNS="200").stdout
    offered = re.findall(r"^│[ *]{1,4}(--[\w-]+)", text, re.MULTILINE)
    return [each for each in offered if each in map(flag, SETTINGS)]


def test_experiment_start_shows_an_experiments_settings_with_the_usual_ones_first():
    shown = settings_in_help("experiment", "start")
    assert shown[: len(USUAL)] == USUAL
    assert set(shown) == set(map(flag, EXPERIMENT_SETTINGS)) - INNER_WORKINGS
    assert {"--topology", "--horizon", "--on-loss", "--trials"}.isdisjoint(shown)
    assert set(settings_in_help("simulate")) >= INNER_WORKINGS


def test_experiment_start_offers_only_the_policies_that_can_run_live():
    text = cli("experiment", "start", "--help", COLUMNS="400").stdout
    (line,) = (each for each in text.splitlines() if " --policy " in each[:16])
    live = {name for name, each in built_in().items() if each.can.serve_live}
    assert {name for name in (*built_in(), "MODULE:CLASS") if name in line} == live


def test_experiment_start_still_takes_what_its_help_leaves_out():
    done = cli("experiment", "start", "x", "--join", "tcp://127.0.0.1:1", "--radius", "tigth")
    assert done.returncode == 2 and "did you mean 'tight'" in done.stderr
