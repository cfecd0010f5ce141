"""Holds a user's policy to its contract, so that a slip is an error and not a hang."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from meshbandit._base import RunError
from meshbandit._policies.lockstep.outbox import NOBODY, Outbox
from meshbandit._policies.lockstep.policy import NO_PULL, Context, Policy
from meshbandit._stats import Flags, Floats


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


def check_message(policy: Policy, message: Any) -> None:
    _check_names(policy, message)
    for field, values in message.items():
        if not _has_shape(values, policy.context):
            raise _error(policy, f"{field} must have shape context.shape + (values,)")
        _check_range(policy, field, values)


def checked_outbox(policy: Policy, outbox: Outbox) -> tuple[dict[str, Floats], Flags]:
    """The fields, each by place or with one place that stands for all, and who is to get them."""
    _check_names(policy, outbox.fields)
    context, to = policy.context, np.asarray(outbox.to)
    shape = context.neighbours.shape
    # An array with fewer axes would be read along other ones in the simulator than over sockets.
    fits = to.ndim == len(shape) and all(
        size in (1, whole) for size, whole in zip(to.shape, shape, strict=True)
    )
    if to.dtype != np.bool_ or not (fits or to.ndim == 0):
        raise _error(policy, "to must be True, False, or booleans shaped like context.neighbours")
    to, fields = to & (context.neighbours != NOBODY), {}
    for field, given in outbox.fields.items():
        is_by_place = isinstance(given, np.ndarray) and given.shape[:-1] == shape
        if not (is_by_place or _has_shape(given, context)) or not given.shape[-1]:
            expected = "context.shape + (values,) or context.neighbours.shape + (values,)"
            raise _error(policy, f"{field} must have shape {expected}")
        values = fields[field] = np.array(given if is_by_place else given[..., None, :], np.float64)
        _check_range(policy, field, np.broadcast_to(values, (*shape, values.shape[-1]))[to])
    return fields, to


def _check_names(policy: Policy, fields: Any) -> None:
    first = next(iter(policy.fields), None)
    if not (
        isinstance(fields, Mapping) and first in fields and fields.keys() <= policy.fields.keys()
    ):
        name = type(policy).__name__
        raise RunError(f"{name}.message must hold the first of its fields, and only its fields")


def _check_range(policy: Policy, field: str, values: Floats) -> None:
    least, greatest = policy.fields[field]
    if not (np.isfinite(values) & (values >= least) & (values <= greatest)).all():
        raise _error(policy, f"{field} must be finite, from {least} to {greatest}")


def _error(policy: Policy, problem: str) -> RunError:
    return RunError(f"{type(policy).__name__}.message: {problem}")


def _has_shape(array: Any, context: Context) -> bool:
    return isinstance(array, np.ndarray) and array.ndim > 0 and array.shape[:-1] == context.shape
