"""How one agent is set up, and its rewards once the run's settings are known."""

import secrets
from dataclasses import replace
from math import inf
from pathlib import Path

import msgspec
import numpy as np

from meshbandit._base import InputError, canonical, listing
from meshbandit._base.system import log
from meshbandit._config import AgentFlags, ExperimentConfig, Feed, MeshConfig, Scale
from meshbandit._inputs.tables import TableOptions, read_counts, read_rewards
from meshbandit._mesh.transport import Credentials, KeyPair, find_token
from meshbandit._serving import ChoiceTracker, Rewards
from meshbandit._site.plugins import find_policy


class AgentOptions(AgentFlags, frozen=True, kw_only=True):
    """An agent's flags, with what the command or the call that starts it has worked out."""

    token: str | None = None  # Else it is in the file or the environment, and may change there.
    feed: Feed = "coordinator"
    owns_loop: bool = False  # Nothing else on the event loop minds being held up for a moment.

    def credentials(self) -> Credentials:
        return Credentials.of_site(find_token(self.token, self.token_file), self.coordinator_key)

    def supply(
        self, mesh: MeshConfig, config: ExperimentConfig, secret: bytes
    ) -> Rewards | ChoiceTracker | None:
        """Check that this agent can run an experiment, and give its own rewards if it has any."""
        self._check_policy(config)
        config = self._as_here(config)
        if self.feed != "coordinator" and (exposure := find_policy(config.policy).exposure):
            log.warning("%s", exposure)
        if path := self.rewards or self.counts:
            return self._read(path, config)
        return None if self.feed == "coordinator" else self._tracker(mesh, config, secret)

    def _as_here(self, config: ExperimentConfig) -> ExperimentConfig:
        """An experiment's settings, with what this agent's own flags override.

        The flags about rewards are for the default experiment. One that begins later may measure
        something else, in other units, so it takes those settings from ``experiment start`` alone.
        """
        own: dict[str, object] = {"sticky_seconds": self.sticky_for}
        if config.number == 0:
            self._check_rewards(config.scale)
            own["reward_window_seconds"] = self.reward_window
            own["default_reward"] = self.default_reward
            own["clip"] = self.clip
        given = {name: value for name, value in own.items() if value is not None}
        if given.get("default_reward") == "skip":
            given["default_reward"] = None
        return msgspec.structs.replace(config, **given)

    def _tracker(self, mesh: MeshConfig, config: ExperimentConfig, secret: bytes) -> ChoiceTracker:
        is_live = self.feed == "live"  # A measurement has no window but its timeout.
        # The tag begins each id, so that one of another site or run rewards no choice here.
        tag = KeyPair(b"", secret).derive(b"choices" + mesh.run.encode())[:6].hex()
        make_sampler = find_policy(config.policy).sampler
        return ChoiceTracker(
            lambda host: make_sampler(host, config, secret + config.number.to_bytes(8)),
            config.scale,
            launch=config.launch,
            tag=tag,
            number=config.number,
            nonce=secrets.token_hex(5),
            clip=config.clip is not False,
            window_seconds=config.reward_window_seconds if is_live else inf,
            default_reward=config.default_reward if is_live else None,
            sticky_seconds=config.sticky_seconds,
            keeps_log=self.decision_log is not None,
            journalled=bool(self.state),
        )

    def _check_rewards(self, scale: Scale) -> None:
        own_range = self.range or f"{scale.low}:{scale.high}"
        if Scale.parse(own_range, self.minimize or scale.minimize, scale.threshold) != scale:
            flags = f"--range {scale} --minimize" if scale.minimize else f"--range {scale}"
            raise InputError(
                f"the run has {flags}, which is not this"
                " agent's. All sites share one; set it on the coordinator"
            )
        scale.require_default(self.default_reward)

    def _check_policy(self, config: ExperimentConfig) -> None:
        if config.policy.is_custom:
            if self.policy != config.policy.name:  # Never import what only the network has named.
                raise InputError(
                    f"the run uses the policy {config.policy.name}; allow this agent to import it"
                    f" with --policy {config.policy.name}"
                )
            find_policy(config.policy)

    def _read(self, path: Path, config: ExperimentConfig) -> Rewards:
        read = read_rewards if self.counts is None else read_counts
        options = replace(TableOptions.of(self), clip=bool(config.clip), launch=config.launch)
        table = read(path, config.scale, options, site=self.site)
        assert table.reading is not None
        log.info("%s", table.reading)
        for warning in table.reading.warnings:
            log.warning("%s", warning)
        if table.trials is not None and config.draw == "in-order":
            raise InputError(f"{path}: counts have no order, and the run has --replay in-order")
        own, wanted = ([*map(canonical, arms)] for arms in (table.arms, config.arms))
        if missing := [arm for arm in wanted if arm not in own]:
            raise InputError(f"{path}: site {self.site} has no rewards for {listing(missing)}")
        if unknown := [arm for arm in own if arm not in wanted]:
            raise InputError(
                f"{path}: the run has no arm called {listing(unknown)}; --ignore leaves arms out"
            )
        order, draw = [own.index(arm) for arm in wanted], table.draw(config.draw)
        played = table.played(draw)
        cells = np.split(played.values, played.offsets[1:-1])
        ordered = [cells[arm] for arm in order]
        offsets = np.cumsum([0, *map(len, ordered)])
        return Rewards(draw, np.concatenate(ordered), offsets, logged=table.sizes[0, order])
