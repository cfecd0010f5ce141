"""OpenFeature's remote evaluation protocol (OFREP): each experiment is a flag with a string value.

The specification is service/openapi.yaml in https://github.com/open-feature/protocol.
"""

import hashlib
from typing import Any

import msgspec
from aiohttp import web

from meshbandit._api.http.fields import Ignored
from meshbandit._api.http.messages import (
    NOT_JSON,
    QuickResponse,
    RequestError,
    Response,
    json_response,
)
from meshbandit._api.python import Choice, LiveAgent
from meshbandit._base import InputError

FLAGS = "/ofrep/v1/evaluate/flags"

# The protocol's status and error code for each of the sidecar's own codes. It has no body for the
# others, such as a wrong token, so those keep their status.
_ERRORS = {
    "malformed": (400, "PARSE_ERROR"),
    "no_targeting_key": (400, "TARGETING_KEY_MISSING"),
    "invalid_field": (400, "INVALID_CONTEXT"),
    "timeout": (400, "GENERAL"),
    "too_large": (400, "GENERAL"),
    "unknown_experiment": (404, "FLAG_NOT_FOUND"),
    "not_joined": (500, "GENERAL"),
    "failed": (500, "GENERAL"),
}


class _Request(msgspec.Struct):
    """The body of an evaluation."""

    context: Any = {}


class _Context(msgspec.Struct, rename="camel"):
    """The attributes of an evaluation context that mean something here."""

    targeting_key: str | None = None
    among: list[str] | None = None


def evaluate_one(
    live: LiveAgent, request: web.BaseRequest, body: bytes, ignored: Ignored
) -> Response:
    experiment = _flag_of(request)
    context = _read_context(body, ignored, ("targetingKey", "among"))
    choice = live.choose(context.targeting_key, experiment=experiment, among=context.among)
    return QuickResponse(_evaluation(experiment, choice))


def evaluate_all(
    live: LiveAgent, request: web.BaseRequest, body: bytes, ignored: Ignored
) -> Response:
    """This makes a choice for the key in every experiment, whether or not it is ever shown."""
    key = _read_context(body, ignored, ("targetingKey",)).targeting_key
    with live.batch():
        choices = {name: live.choose(key, experiment=name) for name in live.experiments()}
    flags = [_evaluation(name, choice) for name, choice in choices.items()]
    # An uncounted choice may get a new id each time, which is no change worth fetching.
    content = [
        each if each["metadata"]["counted"] else (each["key"], each["value"]) for each in flags
    ]
    tag = hashlib.blake2s(msgspec.json.encode([key, content]), digest_size=12).hexdigest()
    response = json_response({"flags": flags})
    if any(each.value == tag for each in request.if_none_match or ()):
        response = web.Response(status=304)
    response.etag = tag
    return response


def error_response(request: web.BaseRequest, error: RequestError) -> Response:
    status, code = _ERRORS.get(error.code, (error.status, "GENERAL"))
    flag = {} if request.path == FLAGS else {"key": _flag_of(request)}
    return json_response({**flag, "errorCode": code, "errorDetails": str(error)}, status)


def _flag_of(request: web.BaseRequest) -> str:
    return request.path.removeprefix(f"{FLAGS}/").encode(errors="replace").decode()


def _read_context(body: bytes, ignored: Ignored, known: tuple[str, ...]) -> _Context:
    try:
        given = msgspec.json.decode(body or b"{}", type=_Request).context
    except NOT_JSON as error:
        text = f'the body must be JSON like {{"context": {{"targetingKey": "..."}}}}: {error}'
        raise RequestError(400, "malformed", text) from None
    if not isinstance(given, dict):
        raise InputError("the context must be a JSON object")
    ignored.names("an OpenFeature context", given, known)
    try:
        context = msgspec.convert({name: given.get(name) for name in known}, _Context)
    except msgspec.ValidationError as error:
        raise InputError(f"the context is wrong: {error}") from None
    if not context.targeting_key:
        # Flags are evaluated many times for one visitor, and each time would count.
        raise RequestError(400, "no_targeting_key", "the context needs a targetingKey")
    return context


def _evaluation(experiment: str, choice: Choice) -> dict[str, Any]:
    metadata: dict[str, object] = {"id": choice.id, "counted": choice.counted}
    if choice.probability is not None:  # Metadata cannot hold null.
        metadata["probability"] = choice.probability
    is_random = choice.probability is not None and choice.probability < 1
    return {
        "key": experiment,
        "value": choice.arm,
        "variant": choice.arm,
        "reason": "SPLIT" if is_random else "TARGETING_MATCH",
        "metadata": metadata,
    }
