"""How settings are declared and read, and those of an agent. It loads no numpy, so help is fast."""

from meshbandit._config.agent import AGENT_FLAGS, AgentFlags, Feed, SiteSettings, feed_of
from meshbandit._config.declaration import (
    EVERY,
    SOCKETS,
    Setting,
    about,
    flag,
    require_companions,
    settings_of,
)
from meshbandit._config.mesh import (
    DEFAULT_EXPERIMENT,
    DEFAULT_STICKY_SECONDS,
    Draw,
    ExperimentConfig,
    MeshConfig,
)
from meshbandit._config.policy import PolicySettings
from meshbandit._config.scale import Scale
from meshbandit._config.tables import TEXT_SETTINGS, TableSettings

__all__ = [
    "AGENT_FLAGS",
    "DEFAULT_EXPERIMENT",
    "DEFAULT_STICKY_SECONDS",
    "EVERY",
    "SOCKETS",
    "TEXT_SETTINGS",
    "AgentFlags",
    "Draw",
    "ExperimentConfig",
    "Feed",
    "MeshConfig",
    "PolicySettings",
    "Scale",
    "Setting",
    "SiteSettings",
    "TableSettings",
    "about",
    "feed_of",
    "flag",
    "require_companions",
    "settings_of",
]
