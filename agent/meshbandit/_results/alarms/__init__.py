"""Reasons to doubt an answer. They are found with numpy, which the rest of the folder spares."""

from meshbandit._results.alarms.alarms import (
    Alarm,
    arms_by_kind,
    equal_weights_warning,
    reward_alarms,
)

__all__ = ["Alarm", "arms_by_kind", "equal_weights_warning", "reward_alarms"]
