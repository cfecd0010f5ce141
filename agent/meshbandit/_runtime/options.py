"""How one agent is set up, and the rewards that follow from it once the run's terms are known."""

from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, Scale, listing
from meshbandit._protocol import ExperimentConfig, Feed
from meshbandit._rewards import ChoiceTracker, PlanFiller, Rewards, Sampler
from meshbandit._runtime.plugins import find_policy
from meshbandit._system import log
from meshbandit._tables import read_rewards


@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    """The flags of ``meshbandit agent``. None leaves a choice to the coordinator's terms."""

    join: str
    token: str
    feed: Feed = "coordinator"
    site: str | None = None
    bind: str | None = None
    advertise: str | None = None
    outbound_only: bool = False
    state: Path | None = None
    durable: bool = False
    owns_loop: bool = False  # Nothing else on the event loop minds being held up for a moment.
    join_timeout: float = 300.0  # 0 waits for ever.
    trace: bool = False
    out: Path = Path()  # The folder for a trace.
    policy: str | None = None  # A user's policy that this agent may import.
    rewards: Path | None = None
    columns: tuple[str, str, str] = ("site", "arm", "reward")
    encoding: str = "utf-8"
    range: str | None = None
    minimize: bool = False
    clip: bool = False
    reward_window: float | None = None
    default_reward: float | None = None

    def __post_init__(self) -> None:
        if self.outbound_only and (self.bind or self.advertise):
            raise InputError(
                "--outbound-only listens nowhere, so it takes no --bind or --advertise"
            )
        if self.durable and self.state is None:
            raise InputError("--durable needs --state")
        if not self.join_timeout >= 0:
            raise InputError("--join-timeout must be 0, to wait for ever, or more")
        if self.reward_window is not None and not self.reward_window > 0:
            raise InputError("--reward-window must be above 0 seconds")
        if self.feed != "live" and (self.reward_window, self.default_reward) != (None, None):
            raise InputError("--reward-window and --default-reward are for live choices (--http)")
        if self.rewards is not None and self.site is None:
            raise InputError("--rewards needs --site, to say whose data it is")
        if self.rewards is not None and not self.rewards.is_file():
            raise InputError(f"{self.rewards}: there is no such file")

    def supply(self, terms: ExperimentConfig, secret: bytes) -> Rewards | ChoiceTracker | None:
        """Check that this agent can meet the terms, and give its own source of rewards if any."""
        self._check(terms)
        clip = self.clip or terms.clip
        if self.rewards is not None:
            return self._read(self.rewards, terms, clip)
        if self.feed == "coordinator":
            return None
        window_seconds, default = inf, None
        sampler: Sampler = PlanFiller(len(terms.arms))
        if self.feed == "live":
            sampler = find_policy(terms.policy).sampler(terms, secret)
            window_seconds = self.reward_window or terms.reward_window_seconds
            default = terms.default_reward if self.default_reward is None else self.default_reward
        if default is not None and not terms.scale.low <= default <= terms.scale.high:
            raise InputError(f"--default-reward {default:g} is outside the range {terms.scale}")
        return ChoiceTracker(
            sampler,
            terms.scale,
            clip=clip,
            window_seconds=window_seconds,
            default_reward=default,
            journalled=self.state is not None,
        )

    def _check(self, terms: ExperimentConfig) -> None:
        scale = terms.scale
        if (
            Scale.parse(self.range or f"{scale.low}:{scale.high}", self.minimize or scale.minimize)
            != scale
        ):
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
        table = read_rewards(
            path,
            terms.scale,
            columns=self.columns,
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
