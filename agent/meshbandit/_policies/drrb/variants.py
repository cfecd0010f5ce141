"""DRRB outside the paper's setting, and the choice of the class that a problem needs."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from meshbandit._config import PolicySettings
from meshbandit._policies.drrb.policy import NO_LABEL, Drrb
from meshbandit._policies.lockstep import NO_PULL, Context, body_bytes
from meshbandit._stats import Flags, Floats, Integers


class GaussianDrrb(Drrb):
    """DRRB on unbounded rewards, whose estimates may lie anywhere."""

    fields = MappingProxyType({**Drrb.fields, "estimates": (-1e18, 1e18)})


class ChangingGraphDrrb(Drrb):
    """DRRB on links that come and go, in the simulator.

    Its radius allows for the mixing of an average round. That proves nothing, since some rounds mix
    less. But with the whole graph's radius, estimates that have not mixed would drop arms early,
    and missing links would pass for a gain.

    A label may come after it is due, so agents drop an arm at different times, and go on telling
    its label. A round lasts until the agent with the most candidates has pulled them all. The
    others go through their own again meanwhile, and do not use those rewards.
    """

    def __init__(
        self, context: Context, settings: PolicySettings, consensus_error: float, share: float
    ) -> None:
        gap = max(context.link_up * (1 - context.lambda2), 1e-12)
        slower = (1 - context.lambda2) / gap
        super().__init__(
            replace(context, lambda2=1 - gap), settings, slower * consensus_error, share
        )

    def message(self, rewards: Floats) -> Mapping[str, Floats] | None:
        return super().message(np.ascontiguousarray(rewards[..., : len(self.columns)]))

    def intervals(self) -> None:
        return None

    def error_bound(self) -> None:
        return None

    def _message_bytes(self, message: Mapping[str, Floats]) -> int | Integers:
        """With candidates that differ, a message has to cover every arm."""
        estimates, labels = (("estimates", self.context.arms), ("labels", self.context.arms))
        has_labels = self.size < self.context.arms
        if self.labels is not None:
            has_labels |= (self.labels < NO_LABEL).any(axis=-1)
        return np.where(has_labels, body_bytes(estimates, labels), body_bytes(estimates))

    def _labels_after(self, due: Flags, labels: Floats) -> Floats:
        return labels

    def _lay_out(self) -> None:
        super()._lay_out()
        self.length = np.broadcast_to(self.size.max(axis=0), self.size.shape)
        turns = np.arange((self.length - self.size).max())
        in_order = self.columns[np.argsort(~self.candidates, axis=-1, kind="stable")]
        again = np.take_along_axis(in_order, turns % self.size[..., None], axis=-1)
        pulled = np.concatenate([self.candidates, turns < (self.length - self.size)[..., None]], -1)
        arms = np.concatenate([np.broadcast_to(self.columns, self.candidates.shape), again], -1)
        self.pulls = np.where(pulled & (self.length > 1)[..., None], arms, NO_PULL)


def make_drrb(
    context: Context, settings: PolicySettings, consensus_error: float, share: float
) -> Drrb:
    kind = Drrb if settings.sigma is None else GaussianDrrb
    if context.link_up < 1 and context.agents > 1:
        kind = ChangingGraphDrrb
    return kind(context, settings, consensus_error, share)
