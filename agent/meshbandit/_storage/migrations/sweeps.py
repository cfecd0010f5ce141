"""Sweeps that release 0.2 began. Its files are today's, under another fingerprint."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

_POLICY_FIELDS = (
    *("name", "delta", "radius", "mixing", "perron_beta", "q", "goal", "tolerance", "interval"),
    *("options", "period", "min_duration", "watch", "sigma"),
)


def earlier_sweep_fingerprint(
    settings: Mapping[str, Any], label: str, policy: Mapping[str, Any], code: list[str] | None
) -> str:
    """The name under which 0.2 kept these trials. ``code`` is that of a user's own policy."""
    fields = {name: policy[name] for name in _POLICY_FIELDS}
    parts = "0.2.0", settings, label, fields if code is None else (policy["options"], code)
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]
