"""How one agent is set up, and the rewards that follow from it once the run's terms are known."""

from math import inf
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, Scale, listing
from meshbandit._flags import AgentFlags
from meshbandit._protocol import ExperimentConfig, Feed, MeshConfig
from meshbandit._rewards import ChoiceTracker, Rewards
from meshbandit._runtime.plugins import find_policy
from meshbandit._system import log
from meshbandit._tables import read_rewards


class AgentOptions(AgentFlags, frozen=True, kw_only=True):
    """An agent's flags, with what the command or the call that starts it has worked out."""

    token: str
    feed: Feed = "coordinator"
    owns_loop: bool = False  # Nothing else on the event loop minds being held up for a moment.

    def supply(
        self, mesh: MeshConfig, terms: ExperimentConfig, secret: bytes
    ) -> Rewards | ChoiceTracker | None:
        """Check that this agent can meet the terms, and give its own source of rewards if any."""
        if terms.number:  # An agent's own flags are for the default experiment.
            self = AgentOptions(join=self.join, token=self.token, feed=self.feed, state=self.state)
        self._check(terms)
        clip = self.clip or terms.clip
        if self.rewards is not None:
            return self._read(self.rewards, terms, clip)
        if self.feed == "coordinator":
            return None
        window_seconds, default = inf, None
        sampler = find_policy(terms.policy).sampler(terms, secret)
        if self.feed == "live":
            window_seconds = self.reward_window or terms.reward_window_seconds
            default = terms.default_reward if self.default_reward is None else self.default_reward
        if default is not None and not terms.scale.low <= default <= terms.scale.high:
            raise InputError(f"--default-reward {default:g} is outside the range {terms.scale}")
        return ChoiceTracker(
            sampler,
            terms.scale,
            number=terms.number,
            clip=clip,
            window_seconds=window_seconds,
            default_reward=default,
            journalled=self.state is not None,
        )

    def _check(self, terms: ExperimentConfig) -> None:
        scale = terms.scale
        own_range = self.range or f"{scale.low}:{scale.high}"
        if Scale.parse(own_range, self.minimize or scale.minimize, scale.threshold) != scale:
            raise InputError(
                f"the run has --range {scale}{' --minimize' * scale.minimize}, which is not this"
                " agent's. All sites share one; set it on the coordinator"
            )
        if terms.policy.is_custom:
            if self.policy != terms.policy.name:  # Never import what only the network has named.
                raise InputError(
                    f"the run uses the policy {terms.policy.name}; allow this agent to import it"
                    f" with --policy {terms.policy.name}"
                )
            find_policy(terms.policy)

    def _read(self, path: Path, terms: ExperimentConfig, clip: bool) -> Rewards:
        site_column, arm_column, reward_column = self.columns
        table = read_rewards(
            path,
            terms.scale,
            columns=(site_column, arm_column, reward_column),
            clip=clip,
            encoding=self.encoding,
            site=self.site,
        )
        if missing := [arm for arm in terms.arms if arm not in table.arms]:
            raise InputError(f"{path}: site {self.site} has no rewards for {listing(missing)}")
        if unknown := [arm for arm in table.arms if arm not in terms.arms]:
            raise InputError(f"{path}: the run has no arm called {listing(unknown)}")
        if clipped := int(table.clipped.sum()):
            log.warning("%s: moved %s rewards into the range %s", path, f"{clipped:,}", terms.scale)
        cells = dict(zip(table.arms, np.split(table.values, table.offsets[1:-1]), strict=True))
        ordered = [cells[arm] for arm in terms.arms]
        return Rewards(terms.draw, np.concatenate(ordered), np.cumsum([0, *map(len, ordered)]))
