"""Finds a policy or a function by a setting, with no need of the runtime and its sockets."""

from meshbandit._site.plugins.finding import (
    find_policy,
    is_in_memory,
    load,
    name_class,
    plugin_class,
    plugin_file,
)

__all__ = ["find_policy", "is_in_memory", "load", "name_class", "plugin_class", "plugin_file"]
