"""Runs any policy whose agents pull and exchange in rounds, over sockets or in the simulator."""

from meshbandit._policies.lockstep.contexts import batch_context
from meshbandit._policies.lockstep.describing import describe_lockstep, describe_plugin
from meshbandit._policies.lockstep.learner import LockstepLearner
from meshbandit._policies.lockstep.outbox import Outbox, Received
from meshbandit._policies.lockstep.policy import NO_PULL, Context, Inbox, Policy, Pulls
from meshbandit._policies.lockstep.traffic import body_bytes

__all__ = [
    "NO_PULL",
    "Context",
    "Inbox",
    "LockstepLearner",
    "Outbox",
    "Policy",
    "Pulls",
    "Received",
    "batch_context",
    "body_bytes",
    "describe_lockstep",
    "describe_plugin",
]
