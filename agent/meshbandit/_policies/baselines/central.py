"""The yardstick: one Thompson sampler that makes all sites' pulls, and sees every reward at once.

It either flips coins with the global means, or uses the sites' rewards as they are. The second
learns sooner where rewards vary less than coins do, or where the sites differ.
"""

from typing import Literal

import msgspec
import numpy as np

from meshbandit._mesh.messages import Estimates
from meshbandit._policies import Job, Trial
from meshbandit._stats import Floats, Integers, Purpose, generator

_GROWTH = 0.02  # The posterior is updated after each pull at first, then after this share more.
_GRID = np.linspace(0, 1, 129)
_NORMAL_REACH = 8  # In standard deviations. A normal posterior has no mass to speak of beyond it.


class CentralOptions(msgspec.Struct, forbid_unknown_fields=True):
    """The settings in ``central[...]``."""

    # None: coins, unless the rewards are Gaussian or are each used once.
    sampler: Literal["coins", "rewards"] | None = None


def simulate_central(job: Job, trials: range) -> list[Trial]:
    generators = [generator(job.seed, Purpose.CENTRAL, trial) for trial in trials]
    needs_rewards = job.policy.sigma or job.rewards.can_run_out
    kind = job.policy.options.get("sampler", "rewards" if needs_rewards else "coins")
    sampler = _Coins(job, generators) if kind == "coins" else _SiteRewards(job, trials, generators)
    pulls = np.zeros((len(trials), job.arms), np.int64)
    learned, ran_out = (
        pulls.copy(),
        [False] * len(trials),
    )  # The pulls that the log had rewards for.
    regret, made = [], 0
    gaps = job.site_gaps if job.personal else job.gaps[None]
    for mark in (job.slots * job.agents).tolist():
        while made < mark:
            size = min(max(1, int(_GROWTH * made)), mark - made)
            chances = sampler.chances(learned)
            for trial, random in enumerate(generators):
                counts = random.multinomial(size, chances[trial])
                # The sites take turns, so none gives more than its share, rounded up.
                most = -(-(pulls[trial] + counts) // job.agents)
                if job.rewards.can_run_out and (ran_out[trial] or job.runs_out(most)):
                    ran_out[trial] = True
                    counts = size * (np.arange(job.arms) == learned[trial].argmax())
                else:
                    sampler.pull(trial, pulls[trial], counts, random)
                    learned[trial] += counts
                pulls[trial] += counts
            made += size
        regret.append((pulls[:, None] * gaps).sum(axis=-1) / job.agents)
    return [
        Trial(
            view=Estimates(int(own.argmax()), None, means.tolist(), None, None, [0] * job.arms),
            error_bound=None,
            regret=np.broadcast_to(curve, (job.agents, len(regret))).copy(),
            pulls=np.tile(own / job.agents, (job.agents, 1)),
            rounds=0,
            sends=0,
            messages=0,
            bytes=0,
            ran_out=is_out,
        )
        for own, means, curve, is_out in zip(
            pulls, sampler.means(learned), np.stack(regret, axis=-1), ran_out, strict=True
        )
    ]


class _Coins:
    """A pull is a coin flip with the arm's global mean. Arrays are by trial and arm."""

    def __init__(self, job: Job, generators: list[np.random.Generator]) -> None:
        self._means, self._wins = job.means, np.zeros((len(generators), job.arms))

    def pull(self, trial: int, made: Integers, more: Integers, random: np.random.Generator) -> None:
        self._wins[trial] += random.binomial(more, self._means)

    def means(self, pulls: Integers) -> Floats:
        return self._wins / np.maximum(pulls, 1)

    def chances(self, pulls: Integers) -> Floats:
        return chances_of_being_best(self._wins, pulls.astype(np.float64))


class _SiteRewards:
    """An arm's pulls go to the sites in turn, in a random order, and draw those sites' rewards.

    Once every site has been pulled twice, the estimate is the average of the sites' own means, and
    differences between sites no longer count as noise.
    """

    def __init__(self, job: Job, trials: range, generators: list[np.random.Generator]) -> None:
        self._job, self._rewards = job, [job.rewards_in(trial) for trial in trials]
        sites = np.tile(np.arange(job.agents), (job.arms, 1))
        self._cells = sites * job.arms + np.arange(job.arms)[:, None]
        self._turns = np.array([random.permuted(sites, axis=-1) for random in generators])
        self._sums = np.zeros(self._turns.shape)  # By trial, arm and site.
        self._squares = np.zeros(self._turns.shape[:-1])

    def pull(self, trial: int, made: Integers, more: Integers, random: np.random.Generator) -> None:
        arms = np.flatnonzero(more)
        turns = self._turns[trial, arms]
        start = self._by_site(made[arms], turns)
        counts = self._by_site((made + more)[arms], turns) - start
        cells = self._cells[arms].ravel()
        drawn = self._rewards[trial].totals(cells, start.ravel(), counts.ravel(), random)
        self._sums[trial, arms] += drawn.sums.reshape(counts.shape)
        self._squares[trial, arms] += drawn.squares.reshape(counts.shape).sum(axis=-1)

    def means(self, pulls: Integers) -> Floats:
        return self._moments(pulls)[0]

    def chances(self, pulls: Integers) -> Floats:
        means, variances = self._moments(pulls)
        if sigma := self._job.policy.sigma:
            # The noise is known. Until the sites are told apart, their spread may add to it.
            is_pooled = pulls < 2 * self._job.agents
            noise = np.maximum(variances * is_pooled, sigma**2 + 0.25 * is_pooled / (pulls + 1))
            precision = pulls / noise + 4  # The prior has its mean at ½, and as much deviation.
            return chances_of_normals((pulls * means / noise + 2) / precision, precision**-0.5)
        # The Bayesian bootstrap of the rewards with a 0 and a 1 added, as the beta distribution
        # of the same mean and variance. For coin flips that is exactly Beta(1 + wins, 1 + losses).
        centre = (pulls * means + 1) / (pulls + 2)
        squares = pulls * (variances + (means - centre) ** 2) + centre**2 + (1 - centre) ** 2
        weight = centre * (1 - centre) * (pulls + 3) * (pulls + 2) / squares - 1
        return chances_of_being_best(weight * centre - 1, weight - 2)

    def _by_site(self, pulls: Integers, turns: Integers) -> Integers:
        sites = self._job.agents
        return (pulls[..., None] + (sites - 1) - turns) // sites

    def _moments(self, pulls: Integers) -> tuple[Floats, Floats]:
        """The estimate of each global mean, and of the variance that one pull adds to it."""
        sites, count = self._job.agents, np.maximum(pulls, 1)
        pooled = self._sums.sum(axis=-1) / count
        site_means = self._sums / np.maximum(self._by_site(pulls, self._turns), 1)
        within = self._squares - (site_means * self._sums).sum(axis=-1)
        within *= (count - 1) / np.maximum(count - sites, 1)  # Each site's mean takes up a sample.
        by_site = pulls >= 2 * sites
        variances = np.where(by_site, within, self._squares - count * pooled**2) / count
        return np.where(by_site, site_means.mean(axis=-1), pooled), np.maximum(variances, 0)


def chances_of_being_best(wins: Floats, pulls: Floats) -> Floats:
    """For rows of Beta(1 + wins, 1 + losses), by integration.

    Counting the winners of some hundred draws would miss the tiny chances that a large batch turns
    into pulls. The grid is finest around the most pulled arm, whose posterior is the narrowest.
    """
    most = pulls.argmax(axis=-1, keepdims=True)
    count = np.take_along_axis(pulls, most, -1) + 2
    centre = (np.take_along_axis(wins, most, -1) + 1) / count
    points, widths = _grid(centre, np.sqrt(centre * (1 - centre) / count), 0, 1)
    logs = wins[..., None] * np.log(points) + (pulls - wins)[..., None] * np.log1p(-points)
    return _integrate(logs, widths)


def chances_of_normals(means: Floats, deviations: Floats) -> Floats:
    """The same for rows of normal distributions."""
    narrowest = deviations.argmin(axis=-1, keepdims=True)
    points, widths = _grid(
        np.take_along_axis(means, narrowest, -1),
        np.take_along_axis(deviations, narrowest, -1),
        (means - _NORMAL_REACH * deviations).min(axis=-1, keepdims=True),
        (means + _NORMAL_REACH * deviations).max(axis=-1, keepdims=True),
    )
    return _integrate(-0.5 * ((points - means[..., None]) / deviations[..., None]) ** 2, widths)


def _grid(
    centre: Floats, scale: Floats, low: Floats | float, high: Floats | float
) -> tuple[Floats, Floats]:
    """The middles and the widths of cells from low to high, which widen away from the centre."""
    first, last = np.arcsinh((low - centre) / scale), np.arcsinh((high - centre) / scale)
    edges = centre + scale * np.sinh(first + (last - first) * _GRID)
    return ((edges[:, 1:] + edges[:, :-1]) / 2)[:, None], np.diff(edges)[:, None]


def _integrate(logs: Floats, widths: Floats) -> Floats:
    """Each arm's chance of being the largest, from the logs of the densities on a grid."""
    mass = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -200)) * widths
    mass /= mass.sum(axis=-1, keepdims=True)
    below = np.cumsum(mass, axis=-1) - mass / 2
    chances: Floats = (mass / below * below.prod(axis=1, keepdims=True)).sum(axis=-1)
    chances /= chances.sum(axis=-1, keepdims=True)
    return chances
