"""OpenFeature's remote evaluation protocol (OFREP): each experiment is a flag.

The specification is service/openapi.yaml in https://github.com/open-feature/protocol.
"""

import hashlib
import json
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from meshbandit._api.calls import Choice, FlagType, metadata_of, mismatch, reason_for, ticket_in
from meshbandit._api.http.errors import Code, RequestError
from meshbandit._api.http.fields import Among, KeyText
from meshbandit._api.http.messages import Response, json_response
from meshbandit._api.python import LiveAgent

FLAGS = "/ofrep/v1/evaluate/flags"

FlagErrorCode = Literal[
    "PARSE_ERROR", "TARGETING_KEY_MISSING", "INVALID_CONTEXT", "FLAG_NOT_FOUND", "GENERAL"
]

# The protocol's status and error code for each of the sidecar's own codes. It has no body for the
# others, such as a wrong token, so those keep their status.
_ERRORS: dict[Code, tuple[int, FlagErrorCode]] = {
    Code.MALFORMED: (400, "PARSE_ERROR"),
    Code.INVALID_FIELD: (400, "INVALID_CONTEXT"),
    Code.TIMEOUT: (400, "GENERAL"),
    Code.TOO_LARGE: (400, "GENERAL"),
    Code.UNKNOWN_EXPERIMENT: (404, "FLAG_NOT_FOUND"),
    Code.NOT_JOINED: (500, "GENERAL"),
    Code.FAILED: (500, "GENERAL"),
}


class BulkContext(Struct, rename="camel"):
    """Any other attribute is allowed, and may be a covariate or a segment."""

    targeting_key: KeyText
    ticket: Annotated[Any, Meta(description="From the metadata of the key's last answer.")] = None


class FlagContext(BulkContext):
    """Any other attribute is allowed, and may be a covariate or a segment."""

    among: Among | None = None
    flag_type: Annotated[
        FlagType | None, Meta(description="A flag of another type is refused, and not counted.")
    ] = None


class BulkRequest(Struct):
    """Asks for every flag."""

    context: BulkContext


class EvaluationRequest(Struct):
    """Asks for one flag."""

    context: FlagContext


class ChoiceMetadata(Struct):
    """The rest of the choice. It lacks a probability if the policy does not draw at random."""

    id: str
    counted: bool
    probability: float | UnsetType = UNSET  # Metadata cannot hold null.
    ticket: str | UnsetType = UNSET


class Evaluation(Struct):
    """The key's arm in one experiment."""

    key: Annotated[str, Meta(description="The experiment.")]
    value: Annotated[Any, Meta(description="The arm's value. Without --values, its name.")]
    variant: Annotated[str, Meta(description="The arm.")]
    reason: Literal["SPLIT", "TARGETING_MATCH"]
    metadata: ChoiceMetadata


class BulkEvaluation(Struct):
    """The key's arm in each experiment."""

    flags: list[Evaluation]


class EvaluationFailure(Struct, rename="camel"):
    """Why an evaluation was refused."""

    error_code: FlagErrorCode
    error_details: str
    key: Annotated[str, Meta(description="The experiment, for a single flag.")] | UnsetType = UNSET


class _NoKeyError(RequestError):
    """The one invalid context for which the protocol has a code of its own."""


_Context = TypeVar("_Context", bound=BulkContext)


def evaluate_one(live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
    experiment, (own, context) = _flag_of(request), _read_context(body, FlagContext)
    if own.flag_type and (text := mismatch(experiment, live._listing(experiment), own.flag_type)):
        raise RequestError(Code.INVALID_FIELD, text)
    key, ticket = own.targeting_key, ticket_in(context)
    choice = live.choose(
        key, experiment=experiment, among=own.among, context=context, ticket=ticket
    )
    return json_response(_evaluation(live, experiment, choice))


def evaluate_all(live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
    """This makes a choice for the key in every experiment, whether or not it is ever shown."""
    own, context = _read_context(body, BulkContext)
    key, ticket, choices = own.targeting_key, ticket_in(context), {}
    with live.batch():
        for name in live.experiments():
            choices[name] = live.choose(key, experiment=name, context=context, ticket=ticket)
            ticket = choices[name].ticket
    # Each flag has the ticket with all of them, so that whichever is kept loses none.
    flags = [
        _evaluation(live, name, replace(choice, ticket=ticket)) for name, choice in choices.items()
    ]
    # An uncounted choice may get a new id each time, which is no change worth fetching.
    content = [
        each if each.metadata.counted else (each.key, each.variant, ticket) for each in flags
    ]
    tag = hashlib.blake2s(msgspec.json.encode([ascii(key), content]), digest_size=12).hexdigest()
    response = json_response(BulkEvaluation(flags))
    if any(each.value == tag for each in request.if_none_match or ()):
        response = web.Response(status=304)
    response.etag = tag
    return response


def translate(code: Code) -> tuple[int, FlagErrorCode]:
    """The HTTP status and the error code by which the protocol says the same."""
    return _ERRORS.get(code, (code.status, "GENERAL"))


def error_response(request: web.BaseRequest, error: RequestError) -> Response:
    status, code = translate(error.code)
    if isinstance(error, _NoKeyError):
        code = "TARGETING_KEY_MISSING"
    flag = UNSET if request.path == FLAGS else _flag_of(request)
    return json_response(EvaluationFailure(code, str(error), flag), status)


def _flag_of(request: web.BaseRequest) -> str:
    return request.path.removeprefix(f"{FLAGS}/").encode(errors="replace").decode()


def _read_context(body: bytes, kind: type[_Context]) -> tuple[_Context, dict[str, Any]]:
    """The attributes that have a meaning of their own here, and then all of them."""
    try:
        # msgspec would refuse the whole body for half an emoji in an attribute that goes unread.
        given = json.loads(body or b"{}")
        if not isinstance(given, dict):
            raise ValueError("it is not an object")
    except (ValueError, RecursionError) as error:
        text = f'the body must be JSON like {{"context": {{"targetingKey": "..."}}}}: {error}'
        raise RequestError(Code.MALFORMED, text) from None
    context = given.get("context", {})
    if not isinstance(context, dict):
        raise RequestError(Code.INVALID_FIELD, "the context must be a JSON object")
    if context.get("targetingKey") in (None, ""):
        # Flags are evaluated many times for one visitor, and each time would count.
        raise _NoKeyError(Code.INVALID_FIELD, "the context needs a targetingKey")
    try:
        names = kind.__struct_encode_fields__
        return msgspec.convert({name: context.get(name) for name in names}, kind), context
    except msgspec.ValidationError as error:
        raise RequestError(Code.INVALID_FIELD, f"the context is wrong: {error}") from None


def _evaluation(live: LiveAgent, experiment: str, choice: Choice) -> Evaluation:
    return Evaluation(
        key=experiment,
        value=live._listing(experiment).value_of(choice.arm),
        variant=choice.arm,
        reason=reason_for(choice),
        metadata=msgspec.convert(metadata_of(choice), ChoiceMetadata),
    )
