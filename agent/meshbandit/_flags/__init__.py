"""How settings are declared and read, and those of an agent. It loads no numpy, so help is fast."""

from meshbandit._flags.agent import AGENT_FLAGS, AgentFlags, SiteSettings, feed_of
from meshbandit._flags.declaration import (
    EVERY,
    SOCKETS,
    Setting,
    about,
    flag,
    require_companions,
    settings_of,
)
from meshbandit._flags.tables import TEXT_SETTINGS, TableSettings

__all__ = [
    "AGENT_FLAGS",
    "EVERY",
    "SOCKETS",
    "TEXT_SETTINGS",
    "AgentFlags",
    "Setting",
    "SiteSettings",
    "TableSettings",
    "about",
    "feed_of",
    "flag",
    "require_companions",
    "settings_of",
]
