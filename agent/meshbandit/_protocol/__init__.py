"""The messages between neighbours and with the coordinator, and the settings that they carry."""

from meshbandit._protocol import control
from meshbandit._protocol.config import (
    DEFAULT_EXPERIMENT,
    Assignment,
    Contact,
    Draw,
    ExperimentConfig,
)
from meshbandit._protocol.control import (
    CHUNK_BYTES,
    Assigned,
    Collected,
    Command,
    Directive,
    Ending,
    Feed,
    Refused,
    Released,
    Request,
    Status,
    StatusRequest,
    Waiting,
)
from meshbandit._protocol.reports import Checkpoint, MessageCounts, Report, RewardCounts
from meshbandit._protocol.settings import PolicySettings
from meshbandit._protocol.wire import Body, Codec, Estimates, Signal, Totals, Verdict, round_type

__all__ = [
    "CHUNK_BYTES",
    "DEFAULT_EXPERIMENT",
    "Assigned",
    "Assignment",
    "Body",
    "Checkpoint",
    "Codec",
    "Collected",
    "Command",
    "Contact",
    "Directive",
    "Draw",
    "Ending",
    "Estimates",
    "ExperimentConfig",
    "Feed",
    "MessageCounts",
    "PolicySettings",
    "Refused",
    "Released",
    "Report",
    "Request",
    "RewardCounts",
    "Signal",
    "Status",
    "StatusRequest",
    "Totals",
    "Verdict",
    "Waiting",
    "control",
    "round_type",
]
