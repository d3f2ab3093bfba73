"""The OpenAPI description, made from the table of commands."""

from functools import cache
from typing import Any

from ...protocols.commands import COMMANDS, Command, LoadModel
from ...protocols.rpc.schemas import schemas_of
from ...protocols.rpc.wire import PROTOCOL_VERSION, ArrayLayout, Failure

BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
ARRAY = {
    "name": "array",
    "in": "query",
    "description": "Answer with this array's raw bytes, described by the headers X-Dtype and X-Shape.",
    "schema": {"type": "integer", "minimum": 0},
}
ONCE = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A request that is sent again with the same key runs once.",
    "schema": {"type": "string", "maxLength": 100},
}


@cache
def specification() -> dict[str, Any]:
    commands = [kind for kind in COMMANDS.values() if not kind.for_hosts]
    models = dict.fromkeys([*commands, *(kind.result for kind in commands), Failure, ArrayLayout])
    schemas = schemas_of(models, "#/components/schemas/{model}")
    for kind in commands:
        if kind.gives_arrays:
            schemas[kind.result.__name__]["properties"]["arrays"] = {
                "type": "array",
                "items": _named(ArrayLayout),
            }
    events = {
        "description": "Server-sent events, each one's data an Event.",
        "content": {"text/event-stream": {}},
    }
    stream = {
        "operationId": "stream",
        "parameters": _in_query(COMMANDS["events"], schemas),
        "responses": {"200": events},
    }
    paths = {f"/{kind.command}": _operations(kind, schemas) for kind in commands}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Bandloom", "version": str(PROTOCOL_VERSION)},
        "paths": {**paths, "/stream": {"get": stream}},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}],
    }


def _operations(kind: type[Command[Any]], schemas: dict[str, Any]) -> dict[str, Any]:
    error = {"type": "object", "properties": {"error": _named(Failure)}}
    result = _json(_named(kind.result)) | (BYTES if kind.gives_arrays else {})
    common = {
        "summary": kind.__doc__,
        "responses": {
            "200": {"description": "Done.", "content": result},
            "default": {"description": "Not done, and why.", "content": _json(error)},
        },
    }
    parameters = [ARRAY] * kind.gives_arrays + [ONCE] * kind.writes
    post = {"parameters": parameters, "requestBody": {"content": _json(_named(kind))}}
    if kind is LoadModel:
        post = {"parameters": parameters + _in_query(kind, schemas), "requestBody": {"content": BYTES}}
    operations = {"post": {**common, **post, "operationId": kind.command}}
    if not kind.writes:
        query = parameters + _in_query(kind, schemas)
        operations["get"] = {**common, "parameters": query, "operationId": f"get_{kind.command}"}
    return operations


def _in_query(kind: type[Command[Any]], schemas: dict[str, Any]) -> list[dict[str, Any]]:
    schema = schemas[kind.__name__]
    return [
        {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": field}
        for name, field in schema["properties"].items()
    ]


def _named(model: type) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
