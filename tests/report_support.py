"""Result folders for the tests of the report."""

import csv

import numpy as np
from support import problem_of

from meshbandit_deploy._cli.simulating import simulate_and_save

ODD_NAMES = [
    "=1+1",
    "<script>document.title='x'</script>",
    '"><img src=x>',
    "</style></svg>&amp;",
    r"$\frac{1$",
    "_hidden",
    "東京 データ",
    "{{ 7 * 7 }}",
    "a, #b",
    "W" * 200,
]


def means_file(folder, means, sites=None, arms=None):
    sites = sites or [f"site-{site}" for site in range(len(means))]
    arms = arms or [f"arm-{arm}" for arm in range(len(means[0]))]
    with (folder / "means.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ([site, *row] for site, row in zip(sites, np.array(means).tolist(), strict=True))
        csv.writer(file).writerows([["site", *arms], *rows])
    return str(folder / "means.csv")


def simulated(folder, **settings):
    problem = problem_of(out=str(folder / "result"), **settings)
    return simulate_and_save(problem, 1, None, report=False)[1]


def odd_simulation(folder):
    """Sites and arms with names that are markup, formulas or mathematics to some program."""
    means = np.linspace(0.1, 0.8, 10) + 0.2 * np.eye(10)
    table = means_file(folder, means, ODD_NAMES, ODD_NAMES)
    policy = ["drrb[radius=tight,delta=0.1]"]
    return simulated(folder, means=table, policy=policy, trials=1, horizon=1_000)
