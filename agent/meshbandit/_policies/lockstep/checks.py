"""Holds a user's policy to its contract, so that a slip is an error and not a hang."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshbandit._base import RunError
from meshbandit._policies.lockstep.outbox import NOBODY, Outbox
from meshbandit._policies.lockstep.policy import NO_PULL, Context, Policy, Pulls
from meshbandit._stats import Flags, Floats

_MOST_PULLS = 10**15  # Far past any horizon, and yet a plan's sum cannot overflow.
_FINITE = sys.float_info.max


def check_plan(policy: Policy, plan: Any) -> None:
    context, name = policy.context, type(policy).__name__
    if isinstance(plan, Pulls):
        counts = plan.counts
        if not (
            _has_shape(counts, context)
            and counts.shape[-1] == context.arms
            and counts.dtype.kind == "i"
            and _is_within(counts, 0, _MOST_PULLS)
        ):
            raise RunError(
                f"{name}.plan: Pulls needs an integer array of shape context.shape + (arms,), with"
                f" counts from 0 to {_MOST_PULLS:.0e}"
            )
    elif not _has_shape(plan, context) or plan.dtype.kind != "i":
        raise RunError(
            f"{name}.plan must return an integer array of shape context.shape + (pulls,), or Pulls"
        )
    elif not _is_within(plan, NO_PULL, context.arms - 1):
        raise RunError(f"{name}.plan must name arms 0 to {context.arms - 1}, or -1 for no pull")


def checked_message(policy: Policy, message: Any) -> dict[str, Floats]:
    """A copy, as a socket makes one: the policy may go on to change its own arrays."""
    _check_names(policy, message)
    fields = {}
    for field, given in message.items():
        if not _has_shape(given, policy.context):
            raise _error(policy, f"{field} must have shape context.shape + (values,)")
        fields[field] = given.astype(np.float64, order="C")
        if not _is_in_range(policy, field, fields[field]):
            raise _range_error(policy, field)
    return fields


def checked_outbox(policy: Policy, outbox: Outbox) -> tuple[dict[str, Floats], Flags]:
    """The fields, each by place or with one place that stands for all, and who is to get them."""
    _check_names(policy, outbox.fields)
    context, to = policy.context, np.asarray(outbox.to)
    shape = context.neighbours.shape
    # An array with fewer axes would be read along other ones in the simulator than over sockets.
    fits = to.shape == shape or (
        to.ndim == len(shape)
        and all(size in (1, whole) for size, whole in zip(to.shape, shape, strict=True))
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
        if not _is_in_range(policy, field, values):  # What goes to nobody may be anything.
            sent = np.broadcast_to(values, (*shape, values.shape[-1]))[to]
            if not _is_in_range(policy, field, sent):
                raise _range_error(policy, field)
    return fields, to


def _check_names(policy: Policy, fields: Any) -> None:
    first = next(iter(policy.fields), None)
    if not (
        isinstance(fields, Mapping) and first in fields and fields.keys() <= policy.fields.keys()
    ):
        name = type(policy).__name__
        raise RunError(f"{name}.message must hold the first of its fields, and only its fields")


def _is_in_range(policy: Policy, field: str, values: Floats) -> bool:
    least, greatest = policy.fields[field]
    return _is_within(values, max(least, -_FINITE), min(greatest, _FINITE))


def _is_within(values: NDArray[Any], least: float, greatest: float) -> bool:
    """argmin finds any NaN, and on a small array takes a third of the time of min."""
    return not values.size or bool(
        least <= values.item(values.argmin()) and values.item(values.argmax()) <= greatest
    )


def _range_error(policy: Policy, field: str) -> RunError:
    least, greatest = policy.fields[field]
    return _error(policy, f"{field} must be finite, from {least} to {greatest}")


def _error(policy: Policy, problem: str) -> RunError:
    return RunError(f"{type(policy).__name__}.message: {problem}")


def _has_shape(array: Any, context: Context) -> bool:
    return isinstance(array, np.ndarray) and array.ndim > 0 and array.shape[:-1] == context.shape
