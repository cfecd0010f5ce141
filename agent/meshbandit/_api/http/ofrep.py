"""OpenFeature's remote evaluation protocol (OFREP): each experiment is a flag with a string value.

The specification is service/openapi.yaml in https://github.com/open-feature/protocol.
"""

import hashlib
import json
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType

from meshbandit._api.http.errors import Code, RequestError
from meshbandit._api.http.fields import Among, KeyText
from meshbandit._api.http.messages import Response, json_response
from meshbandit._api.python import Choice, LiveAgent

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


class FlagContext(BulkContext):
    """Any other attribute is allowed, and may be a covariate or a segment."""

    among: Among | None = None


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


class Evaluation(Struct):
    """The key's arm in one experiment."""

    key: Annotated[str, Meta(description="The experiment.")]
    value: Annotated[str, Meta(description="The arm.")]
    variant: Annotated[str, Meta(description="The arm again.")]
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
    choice = live.choose(own.targeting_key, experiment=experiment, among=own.among, context=context)
    return json_response(_evaluation(experiment, choice))


def evaluate_all(live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
    """This makes a choice for the key in every experiment, whether or not it is ever shown."""
    own, context = _read_context(body, BulkContext)
    key = own.targeting_key
    with live.batch():
        choices = {
            name: live.choose(key, experiment=name, context=context) for name in live.experiments()
        }
    flags = [_evaluation(name, choice) for name, choice in choices.items()]
    # An uncounted choice may get a new id each time, which is no change worth fetching.
    content = [each if each.metadata.counted else (each.key, each.value) for each in flags]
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


def _evaluation(experiment: str, choice: Choice) -> Evaluation:
    probability = choice.probability
    is_random = probability is not None and probability < 1
    return Evaluation(
        key=experiment,
        value=choice.arm,
        variant=choice.arm,
        reason="SPLIT" if is_random else "TARGETING_MATCH",
        metadata=ChoiceMetadata(
            choice.id, choice.counted, UNSET if probability is None else probability
        ),
    )
