"""The two elimination tests of DRRB: the paper's radius, and the tight one."""

from dataclasses import replace
from math import log, sqrt

import msgspec
import numpy as np

from meshbandit._config import PolicySettings
from meshbandit._policies import DEFAULT_ERROR, read_options
from meshbandit._policies.drrb import ces
from meshbandit._policies.lockstep import Context
from meshbandit._stats import Flags, Floats, Integers, confidence


class DrrbOptions(msgspec.Struct, forbid_unknown_fields=True):
    """The settings that only ``drrb[...]`` has."""

    anytime: bool = False  # The radius does not use the horizon, as when there is none.


def is_anytime(settings: PolicySettings) -> bool:
    return read_options(DrrbOptions, settings.options).anytime


class PaperRadius:
    """Equation (4), with δ = 1/T², or 1/t² when there is no horizon (Remark 1)."""

    def __init__(
        self, context: Context, settings: PolicySettings, consensus_error: float, share: float
    ) -> None:
        self._context, self._sigma = context, settings.sigma
        self._q = sqrt(context.agents) if settings.q is None else settings.q
        # Lemma 1 holds when its second term covers the true consensus error c/n for every n.
        self._proved = self._q >= sqrt(context.agents) or (
            self._q >= 2 * consensus_error * (1 - context.lambda2)
        )
        horizon = context.horizon
        if horizon is None:
            self._delta = share * (settings.delta or 1.0)  # Still to be divided by t².
        elif settings.delta is None:
            self._delta = share / horizon**2
        else:
            self._delta = share * settings.delta / (2 * horizon * context.arms * context.agents)
        self._log_confidence = -log(self._delta)

    def radius(self, samples: int, slot: int) -> float:
        context = self._context
        level = self._log_confidence
        if context.horizon is None:
            level += 2 * log(slot)
        terms = samples, context.agents, context.lambda2, self._q, level
        return (
            ces.radius(*terms) if self._sigma is None else ces.gaussian_radius(*terms, self._sigma)
        )

    def may_separate(self, lowest: float, highest: float, samples: int, slot: Integers) -> bool:
        """False if ``worse`` holds for no two estimates between these."""
        earliest = int(slot.min()) if self._context.horizon is None else 0
        return lowest < highest - 2 * self.radius(samples, earliest)

    def worse(self, estimates: Floats, top: Floats, samples: int, slot: Integers) -> Flags:
        """Line 8 of Algorithm 1."""
        return estimates < top - 2 * self._radii(samples, slot)

    def interval(self, estimates: Floats, samples: int, slot: Integers) -> tuple[Floats, Floats]:
        radius = self._radii(samples, slot)
        return np.clip(estimates - radius, 0, 1), np.clip(estimates + radius, 0, 1)

    def _radii(self, samples: int, slot: Integers) -> Floats | float:
        """With δ = 1/t², the trials of a batch differ, since they have reached different slots."""
        if self._context.horizon is not None:
            return self.radius(samples, 0)
        slots, places = np.unique(slot.ravel(), return_inverse=True)
        radii = np.array([self.radius(samples, each) for each in slots.tolist()])
        return radii[places].reshape(*slot.shape, 1)

    def error_bound(self) -> float | None:
        context = self._context
        if not self._proved:
            return None
        if context.horizon is not None:
            return min(1.0, 2 * context.horizon * context.arms * context.agents * self._delta)
        # No arm can be labelled while 2U ≥ 1, so the sum of K·δ starts at a later slot. From there
        # on each round takes at least two slots.
        samples = 1
        while self.radius(samples + 1 + samples // 64, context.arms * samples) >= 0.5:
            samples += 1 + samples // 64
        slot = context.arms * samples
        return min(1.0, self._delta * context.arms * (slot + 2) / (2 * slot**2))


class TightRadius:
    """A time-uniform interval for the mean of all samples, widened by the consensus error c/n."""

    def __init__(
        self, context: Context, settings: PolicySettings, consensus_error: float, share: float
    ) -> None:
        default = DEFAULT_ERROR if context.horizon is None else 1 / context.horizon
        self._delta = share * (settings.delta or default)
        self._threshold = log(context.arms / self._delta)
        self._agents = context.agents
        self._consensus_error = consensus_error

    def may_separate(self, lowest: float, highest: float, samples: int, slot: Integers) -> bool:
        shift = self._consensus_error / samples
        lower, higher = min(lowest + shift, 1), max(highest - shift, 0)
        variance = min(lower * (1 - lower), higher * (1 - higher))
        least = confidence.least_squared_gap(self._agents * samples, self._threshold)
        return higher > lower and (higher - lower) ** 2 > variance * least

    def worse(self, estimates: Floats, top: Floats, samples: int, slot: Integers) -> Flags:
        shift = self._consensus_error / samples
        return confidence.separated(
            np.minimum(estimates + shift, 1),
            np.maximum(top - shift, 0),
            self._agents * samples,
            self._threshold,
        )

    def interval(self, estimates: Floats, samples: int, slot: Integers) -> tuple[Floats, Floats]:
        shift, count = self._consensus_error / samples, self._agents * samples
        return confidence.bernoulli_interval(
            (estimates - shift) * count, (estimates + shift) * count, count, self._threshold
        )

    def error_bound(self) -> float | None:
        return self._delta


def make_radius(
    context: Context, settings: PolicySettings, consensus_error: float, share: float
) -> PaperRadius | TightRadius:
    """``share`` is the part of the run's error that this epoch may spend."""
    kind = TightRadius if settings.radius == "tight" else PaperRadius
    if is_anytime(settings):
        context = replace(context, horizon=None)
    return kind(context, settings, consensus_error, share)
