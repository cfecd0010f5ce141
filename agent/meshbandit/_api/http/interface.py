"""What each path takes and gives, and the OpenAPI document that says so to clients."""

from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from meshbandit._api.calls import Catalog, Choice
from meshbandit._api.http import fields, ofrep
from meshbandit._api.http.errors import Code
from meshbandit._results import ExperimentStatus, json_keys

_Json = dict[str, Any]

_OF_ANY_REQUEST = Code.MALFORMED, Code.FOREIGN_ORIGIN, Code.TIMEOUT, Code.TOO_LARGE
_OF_THE_AGENT = Code.NOT_JOINED, Code.FAILED
_OF_A_CHOICE = *_OF_THE_AGENT, Code.UNKNOWN_EXPERIMENT, Code.INVALID_FIELD
_SCHEMAS = "#/components/schemas/{name}"


class Operation(NamedTuple):
    """One path. ``name`` is its operationId, by which ``Routes`` answers it."""

    name: str
    method: str
    path: str
    summary: str
    answer: Any  # The type of its JSON, or else its content type.
    errors: tuple[Code, ...] = ()  # Beyond those that any request may get.
    body: type[Struct] | None = None
    query: type[Struct] | None = None
    needs_token: bool = True


ONE_FLAG = ofrep.FLAGS + "/{experiment}"
OPERATIONS = (
    Operation(
        "choose",
        "POST",
        "/choose",
        "The arm to use now. It never waits for the mesh.",
        answer=Choice,
        errors=_OF_A_CHOICE,
        body=fields.ChoiceRequest,
    ),
    Operation(
        "reward",
        "POST",
        "/reward",
        "Report a choice's outcome. Repeating it is harmless.",
        answer=fields.RewardAnswer,
        errors=(*_OF_A_CHOICE, Code.UNKNOWN_CHOICE, Code.OUT_OF_RANGE),
        body=fields.RewardRequest,
    ),
    Operation(
        "track",
        "POST",
        "/track",
        "Report a visitor's event. With an id, repeating it is harmless.",
        answer=fields.RewardAnswer,
        errors=(*_OF_THE_AGENT, Code.INVALID_FIELD, Code.OUT_OF_RANGE),
        body=fields.TrackRequest,
    ),
    Operation(
        "evaluateFlag",
        "POST",
        ONE_FLAG,
        "OpenFeature's evaluation of one flag: a choice for a key.",
        answer=ofrep.Evaluation,
        errors=_OF_A_CHOICE,
        body=ofrep.EvaluationRequest,
    ),
    Operation(
        "evaluateFlags",
        "POST",
        ofrep.FLAGS,
        "OpenFeature's bulk evaluation. It enrols the key in every running experiment.",
        answer=ofrep.BulkEvaluation,
        errors=(*_OF_THE_AGENT, Code.INVALID_FIELD),
        body=ofrep.BulkRequest,
    ),
    Operation(
        "catalog",
        "GET",
        "/catalog",
        "What a client needs to answer by itself while the sidecar is away.",
        answer=Catalog,
        errors=_OF_THE_AGENT,
    ),
    Operation(
        "status",
        "GET",
        "/status",
        "The leader, the intervals and what the mesh waits for.",
        answer=fields.STATUS,
        errors=(*_OF_THE_AGENT, Code.UNKNOWN_EXPERIMENT),
        query=fields.StatusQuery,
    ),
    Operation(
        "experiments",
        "GET",
        "/experiments",
        "The status of every experiment, and how its gaps have narrowed.",
        answer=fields.EXPERIMENTS,
        errors=_OF_THE_AGENT,
    ),
    Operation(
        "health",
        "GET",
        "/healthz",
        "Whether the agent can serve choices.",
        answer=fields.HealthAnswer,
        errors=_OF_THE_AGENT,
        needs_token=False,
    ),
    Operation(
        "metrics", "GET", "/metrics", "The status for Prometheus.", "text/plain", _OF_THE_AGENT
    ),
    Operation("openapi", "GET", "/openapi.json", "This description.", _Json),
    Operation("page", "GET", "/", "A status page that refreshes itself.", "text/html"),
)
_BY_PATH = {operation.path: operation for operation in OPERATIONS}


def operation_at(path: str) -> Operation | None:
    return _BY_PATH.get(ONE_FLAG if path.startswith(f"{ofrep.FLAGS}/") else path)


@cache
def openapi() -> _Json:
    """Made from the operations and their types, with the little that no type can say."""
    schemas: _Json = {}
    paths = {each.path: {each.method.lower(): _describe(each, schemas)} for each in OPERATIONS}

    schemas["Choice"]["required"] = Choice.__struct_fields__  # Its defaults are for Python.
    always = [name for name, _, is_required in json_keys(ExperimentStatus) if is_required]
    schemas["Status"]["dependentRequired"] = {"experiment": always}
    schemas["RewardRequest"]["anyOf"] = [
        {"required": [name], "properties": {name: {"not": {"type": "null"}}}}
        for name in ("id", "key")
    ]
    paths["/choose"]["post"]["responses"]["200"]["links"] = {
        "reward": {"operationId": "reward", "requestBody": {"id": "$response.body#/id", "value": 1}}
    }
    text = {"schema": {"type": "string"}}
    paths[ONE_FLAG]["post"]["parameters"] = [
        {"name": "experiment", "in": "path", "required": True, "example": "default", **text}
    ]
    tagged = {"headers": {"ETag": {"required": True, **text}}}
    for each in paths[ofrep.FLAGS]["post"], paths["/catalog"]["get"]:
        each["parameters"] = [{"name": "If-None-Match", "in": "header", **text}]
        each["responses"]["200"] |= tagged
        each["responses"]["304"] = {"description": "It is as it was under that ETag.", **tagged}

    return {
        "openapi": "3.1.0",
        "info": {
            "title": "meshbandit sidecar",
            "version": "3",
            "description": "Live choices and rewards at one site. A token is needed only if the"
            " sidecar was given one. A field or a query parameter that is not described here is"
            " refused, except in OpenFeature's bodies.",
        },
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas,
        },
    }


def _describe(operation: Operation, schemas: _Json) -> _Json:
    """The types that it refers to are added to ``schemas``."""

    def schema(kind: Any) -> _Json:
        (found,), components = msgspec.json.schema_components([kind], ref_template=_SCHEMAS)
        schemas.update(components)
        return found

    def content(kind: Any) -> _Json:
        if isinstance(kind, str):
            return {"content": {kind: {"schema": {"type": "string"}}}}
        return {"content": {"application/json": {"schema": schema(kind)}}}

    is_ofrep = operation.path.startswith(ofrep.FLAGS)
    codes = [*_OF_ANY_REQUEST, *operation.errors]
    if operation.needs_token:
        codes.append(Code.UNAUTHORIZED)
    meanings = defaultdict(list)
    for code in codes:
        meanings[ofrep.translate(code)[0] if is_ofrep else code.status].append(code.meaning)
    failure = content(ofrep.EvaluationFailure if is_ofrep else fields.ErrorAnswer)
    responses = {"200": {"description": "Success.", **content(operation.answer)}}
    for status, texts in sorted(meanings.items()):
        responses[str(status)] = {"description": " Or: ".join(texts), **failure}

    described: _Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "security": [{"bearer": []}, {}] if operation.needs_token else [],
        "responses": responses,
    }
    if operation.body is not None:
        is_required = any(each.required for each in msgspec.structs.fields(operation.body))
        described["requestBody"] = {"required": is_required, **content(operation.body)}
    if operation.query is not None:
        described["parameters"] = [
            {"name": each.name, "in": "query", "schema": schema(each.type)}
            for each in msgspec.structs.fields(operation.query)
        ]
    return described
