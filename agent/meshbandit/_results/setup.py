"""What turns a learner's numbers into the user's own names and units."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from meshbandit._config import ExperimentConfig, Launch, Metric, PolicySettings, Scale


@dataclass(frozen=True, kw_only=True)
class Setup:
    """An experiment's names, units and settings."""

    label: str  # The policy, as the user wrote it.
    policy: PolicySettings
    arms: Sequence[str]
    sites: Sequence[str]
    scale: Scale
    weights: str
    retired: Collection[int] = ()
    serving: int | None = None
    strata: Sequence[Sequence[str]] = ()  # Each site's names for them, where known.
    launch: Launch | None = None
    serving_instead: Mapping[str, int] = field(default_factory=dict)
    exposure: float = 1.0
    layer: str | None = None
    is_paused: bool = False
    is_logged: bool = False  # The rewards are a finished log's, which waiting will not change.

    @classmethod
    def of(cls, config: ExperimentConfig, sites: Sequence[str]) -> "Setup":
        return cls(
            label=config.policy.name,
            policy=config.policy,
            arms=config.arms,
            sites=sites,
            scale=config.scale,
            weights=config.weights,
            retired=config.retired,
            serving=config.serve,
            launch=config.launch,
            serving_instead=config.serve_instead,
            exposure=config.exposure,
            layer=config.layer,
            is_paused=config.rollout.is_paused and config.state == "running",
        )

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (self.launch or Launch.of_reward(self.scale)).metrics
