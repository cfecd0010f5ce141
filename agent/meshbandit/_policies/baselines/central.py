"""The yardstick: one Thompson sampler that makes all sites' pulls, on the global means."""

import numpy as np

from meshbandit._numerics import Floats, Purpose, generator
from meshbandit._policies import Job, Trial
from meshbandit._protocol import Estimates

_GROWTH = 0.02  # The posterior is updated after each pull at first, then after this share more.
_GRID = np.linspace(0, 1, 129)


def simulate_central(job: Job, trials: range) -> list[Trial]:
    generators = [generator(job.seed, Purpose.CENTRAL, trial) for trial in trials]
    pulls, wins = np.zeros((2, len(trials), job.arms))
    regret, made = [], 0
    for mark in (job.slots * job.agents).tolist():
        while made < mark:
            size = min(max(1, int(_GROWTH * made)), mark - made)
            chances = chances_of_being_best(wins, pulls)
            for trial, random in enumerate(generators):
                counts = random.multinomial(size, chances[trial])
                pulls[trial] += counts
                wins[trial] += random.binomial(counts, job.means)
            made += size
        regret.append((pulls * job.gaps).sum(axis=-1) / job.agents)
    return [
        Trial(
            view=Estimates(
                int(own.argmax()),
                None,
                (won / np.maximum(own, 1)).tolist(),
                None,
                None,
                [0] * job.arms,
            ),
            error_bound=None,
            regret=np.tile(curve, (job.agents, 1)),
            pulls=np.tile(own / job.agents, (job.agents, 1)),
            rounds=0,
            sends=0,
            messages=0,
        )
        for own, won, curve in zip(pulls, wins, np.transpose(regret), strict=True)
    ]


def chances_of_being_best(wins: Floats, pulls: Floats) -> Floats:
    """For rows of Beta(1 + wins, 1 + losses), by integration.

    Counting the winners of some hundred draws would miss the tiny chances that a large batch turns
    into pulls. The grid is finest around the most pulled arm, whose posterior is the narrowest.
    """
    most = pulls.argmax(axis=-1, keepdims=True)
    count = np.take_along_axis(pulls, most, -1) + 2
    centre = (np.take_along_axis(wins, most, -1) + 1) / count
    scale = np.sqrt(centre * (1 - centre) / count)
    first, last = np.arcsinh(-centre / scale), np.arcsinh((1 - centre) / scale)
    edges = centre + scale * np.sinh(first + (last - first) * _GRID)
    points, widths = ((edges[:, 1:] + edges[:, :-1]) / 2)[:, None], np.diff(edges)[:, None]
    logs = wins[..., None] * np.log(points) + (pulls - wins)[..., None] * np.log1p(-points)
    mass = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -200)) * widths
    mass /= mass.sum(axis=-1, keepdims=True)
    below = np.cumsum(mass, axis=-1) - mass / 2
    chances: Floats = (mass / below * below.prod(axis=1, keepdims=True)).sum(axis=-1)
    chances /= chances.sum(axis=-1, keepdims=True)
    return chances
