"""The JSON of requests and answers. Clients read these descriptions in /openapi.json."""

from types import GenericAlias
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from meshbandit._api.http.errors import Code, RequestError
from meshbandit._api.http.page import ExperimentProgress
from meshbandit._base import limits, listing
from meshbandit._results import LiveStatus, NeighbourStatus, SiteOverview, json_struct

# These bounds are only described here. The agent checks them, as it does for Python's callers.
KeyText = Annotated[
    str, Meta(extra_json_schema={"minLength": 1, "maxLength": limits.KEY_CHARACTERS})
]
Among = Annotated[
    list[str], Meta(description="The arms that may be served.", extra_json_schema={"minItems": 1})
]
Key = Annotated[
    KeyText | int | None,
    Meta(description="Such as a visitor's id. A whole number stands for its digits."),
]
Ticket = Annotated[str | None, Meta(description="From the key's last answer, at any site.")]
ExperimentName = Annotated[
    str | None, Meta(description="If none is named, the one called default.", examples=["default"])
]

_Fields = TypeVar("_Fields", bound=Struct)


class ChoiceRequest(Struct, forbid_unknown_fields=True):
    """A key gets the same choice again at this site, and counts once."""

    key: Key = None
    experiment: ExperimentName = None
    among: Among | None = None
    context: Annotated[
        dict[str, Any] | None, Meta(description="Covariates and segments. It stays at this site.")
    ] = None
    ticket: Ticket = None


class TrackRequest(Struct, forbid_unknown_fields=True):
    """Something that a visitor did. It goes to every experiment that holds the key."""

    key: Annotated[KeyText | int, Meta(description="The visitor's, as given to /choose.")]
    event: KeyText
    value: float = 1.0
    id: Annotated[KeyText | int | None, Meta(description="With one, it counts only once.")] = None
    ticket: Ticket = None


class RewardRequest(Struct, forbid_unknown_fields=True):
    """It needs an id, or else a key. The rest of a choice may be sent back, and goes unread."""

    value: Annotated[float, Meta(description="In the experiment's range.")]
    id: Annotated[str | None, Meta(description="With it, key and experiment go unread.")] = None
    key: Key = None
    experiment: ExperimentName = None
    event_id: Annotated[KeyText | None, Meta(description="With one, it counts only once.")] = None
    arm: str | None = None
    probability: float | None = None
    counted: bool | None = None
    is_repeat: bool | None = None
    ticket: Ticket = None


class RewardAnswer(Struct):
    """It is not accepted if nothing counted it, as for a repeat or one that is late."""

    accepted: bool


class StatusQuery(Struct):
    """Which status is wanted."""

    experiment: Annotated[str, Meta(examples=["default"])] = "default"


STATUS = json_struct(LiveStatus, "Status")
_STATUS_WITH_PROGRESS = msgspec.defstruct(
    "StatusWithProgress", [("progress", ExperimentProgress)], bases=(STATUS,), kw_only=True
)
EXPERIMENTS = msgspec.defstruct(
    "Experiments",
    [
        ("site", str | None),
        ("neighbours", dict[str, NeighbourStatus]),
        ("sites", dict[str, SiteOverview]),
        ("warnings", Annotated[list[str], Meta(description="Those that no experiment has.")]),
        ("experiments", GenericAlias(list, _STATUS_WITH_PROGRESS)),
    ],
)


class HealthAnswer(Struct):
    """The agent can serve choices."""

    status: Literal["ok"]


class ErrorAnswer(Struct):
    """Why a request was refused."""

    error: Annotated[str, Meta(description="For a person.")]
    code: Code


def read_fields(body: bytes, kind: type[_Fields]) -> _Fields:
    """No body is an empty object. One that cannot be read whole is refused."""
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except msgspec.ValidationError as error:
        text = f"{error!s:.200}; the body is a JSON object of {listing(kind.__struct_fields__)}"
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        text = f"the body is not JSON, or has text that was cut inside a character: {error}"
    raise RequestError(Code.MALFORMED, text)
