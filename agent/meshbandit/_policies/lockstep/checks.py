"""Holds a user's policy to its contract, so that a slip is an error and not a hang."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from meshbandit._base import RunError
from meshbandit._policies.lockstep.policy import NO_PULL, Context, Policy


def check_plan(policy: Policy, plan: Any) -> None:
    context, name = policy.context, type(policy).__name__
    if not _has_shape(plan, context) or plan.dtype.kind != "i":
        raise RunError(
            f"{name}.plan must return an integer array of shape context.shape + (pulls,)"
        )
    ordered = np.sort(plan, axis=-1)
    repeated = (ordered[..., 1:] == ordered[..., :-1]) & (ordered[..., 1:] >= 0)
    if repeated.any() or ((plan < NO_PULL) | (plan >= context.arms)).any():
        raise RunError(f"{name}.plan must name arms 0 to {context.arms - 1}, each at most once")


def check_message(policy: Policy, message: Mapping[str, Any]) -> None:
    name, first = type(policy).__name__, next(iter(policy.fields), None)
    if first not in message or not message.keys() <= policy.fields.keys():
        raise RunError(f"{name}.message must hold the first of its fields, and only its fields")
    for field, values in message.items():
        least, greatest = policy.fields[field]
        if not _has_shape(values, policy.context):
            raise RunError(f"{name}.message: {field} must have shape context.shape + (values,)")
        if not (np.isfinite(values) & (values >= least) & (values <= greatest)).all():
            raise RunError(f"{name}.message: {field} must be finite, from {least} to {greatest}")


def _has_shape(array: Any, context: Context) -> bool:
    return isinstance(array, np.ndarray) and array.ndim > 0 and array.shape[:-1] == context.shape
