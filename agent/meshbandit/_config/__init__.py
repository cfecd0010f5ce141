"""How settings are declared and read, and those that agents have.

It loads no numpy, so help is fast.
"""

from meshbandit._config.agent import AGENT_FLAGS, AgentFlags, Feed, SiteSettings, feed_of
from meshbandit._config.declaration import (
    EVERY,
    SOCKETS,
    Setting,
    about,
    flag,
    from_values,
    require_companions,
    settings_of,
    values_of,
)
from meshbandit._config.experiment import (
    DEFAULT_EXPERIMENT,
    DEFAULT_STICKY_SECONDS,
    Draw,
    ExperimentConfig,
    ExperimentSettings,
)
from meshbandit._config.launch import REWARD, Combine, Launch, Margin, Metric, Segment
from meshbandit._config.mesh import MeshConfig, Revision, has_passed, revision_in
from meshbandit._config.policy import PolicySettings, PolicyTuning
from meshbandit._config.rollout import BUCKETS, Rollout, Slices, bucket_of, is_in
from meshbandit._config.scale import Scale
from meshbandit._config.tables import TEXT_SETTINGS, TableSettings

__all__ = [
    "AGENT_FLAGS",
    "BUCKETS",
    "DEFAULT_EXPERIMENT",
    "DEFAULT_STICKY_SECONDS",
    "EVERY",
    "REWARD",
    "SOCKETS",
    "TEXT_SETTINGS",
    "AgentFlags",
    "Combine",
    "Draw",
    "ExperimentConfig",
    "ExperimentSettings",
    "Feed",
    "Launch",
    "Margin",
    "MeshConfig",
    "Metric",
    "PolicySettings",
    "PolicyTuning",
    "Revision",
    "Rollout",
    "Scale",
    "Segment",
    "Setting",
    "SiteSettings",
    "Slices",
    "TableSettings",
    "about",
    "bucket_of",
    "feed_of",
    "flag",
    "from_values",
    "has_passed",
    "is_in",
    "require_companions",
    "revision_in",
    "settings_of",
    "values_of",
]
