"""Translates to and from version 1 of the protocol, which release 0.1.0 speaks.

Version 1 knows a single experiment, whose settings and the mesh's are one map called ``terms``.
In control messages it ignores fields that it does not know, so they may carry newer ones too.
"""

from typing import Any

import msgspec

from meshbandit._protocol.commands import Collect
from meshbandit._protocol.config import ExperimentConfig
from meshbandit._protocol.control import Assigned, Status, Waiting
from meshbandit._protocol.wire import Address, Body, Count

_POLICIES = ("drrb", "tally", "gossip-ucb", "dis-ucb", "dpe2")
_DRAWS = ("bernoulli", "beta", "sample", "in-order")
_SCALE_FIELDS = {"low", "high", "minimize"}

Fields = dict[str, Any]


class Signal(Body, tag="signal"):
    """Version 1's heartbeat. Its envelope has the epoch and the acknowledgement."""

    ask: bool
    incarnation: Count
    address: Address | None
    sent: Count
    delivered: Count
    finished: bool
    blocker: Count | None


def can_follow(config: ExperimentConfig) -> bool:
    """Whether an agent of version 1 would run this experiment as it is meant."""
    scale = _fields(config.scale)
    return (
        config.number == 0
        and not config.private
        and (config.policy.name in _POLICIES or ":" in config.policy.name)
        and config.draw in _DRAWS
        and config.policy.sigma is None
        and all(scale[name] is None for name in scale.keys() - _SCALE_FIELDS)
    )


def from_request(request: object) -> Fields | None:
    """A request as version 1 has it, or None if that version would miss its meaning."""
    if isinstance(request, Status):
        fields = _fields(request)
        report = fields["reports"].pop(0, None)
        return fields | {"report": report, "epoch": request.revision if request.placed else None}
    if isinstance(request, Collect) and request.experiment is None:
        return _fields(request)
    return None


def from_reply(reply: object) -> Fields:
    """A reply as version 1 has it."""
    fields = _fields(reply)
    if isinstance(reply, Waiting):
        mesh = fields.pop("mesh")
        fields["terms"] = mesh.pop("experiments")[0] | mesh
    elif isinstance(reply, Assigned):
        del fields["mesh"]
        fields["place"] = fields.pop("assignments")[0]
    return fields


def upgrade(body: msgspec.Raw) -> Fields:
    """The fields of a control message of version 1, as the newest version has them."""
    fields = msgspec.msgpack.decode(body, type=Fields)
    kind = fields.get("type")
    if kind == "Status":
        reports = msgspec.convert(fields.get("reports", {}), dict[int, Any])
        fields["reports"] = reports | ({0: fields["report"]} if fields.get("report") else {})
        fields = {"revision": fields.get("epoch") or 0, **fields}
        fields["placed"] = fields.get("epoch") is not None
    elif kind == "Waiting":
        fields["mesh"] = mesh_of(msgspec.convert(fields.get("terms"), Fields))
    elif kind == "Assigned":
        place = msgspec.convert(fields.get("place"), Fields)
        # Only a new epoch changes an assignment there, so the epoch serves as the revision.
        fields |= {"revision": place.get("epoch"), "site": place.get("site")}
        fields["assignments"] = {0: place}
    return fields


def mesh_of(terms: Fields) -> Fields:
    """The fields of a mesh's configuration, from version 1's terms."""
    shared = ("run", "sites", "patience_seconds", "trace")
    return {
        **{name: value for name, value in terms.items() if name in shared},
        "is_live": terms.get("horizon") is None,
        "experiments": [{name: value for name, value in terms.items() if name not in shared}],
    }


def _fields(message: object) -> Fields:
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=Fields)
