"""Serves a route for each command, to holders of a token.

There are no cookies, so a page in the operator's browser has nothing to ride on.
"""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import numpy as np
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ...client.connection import Connection
from ...client.stream import first_event
from ...protocols import errors
from ...protocols.commands import COMMANDS, Abort, Command, GetEvents, LoadModel, R
from ...protocols.errors import BandloomError, DeniedError, InputError
from ...protocols.rpc import wire
from ..keyring import Keyring
from .openapi import specification

STATUSES = {
    errors.InputError: 400,
    errors.DeniedError: 403,
    errors.BusyError: 409,
    errors.SubjectError: 409,
    errors.TooFastError: 429,
    errors.NoDaemonError: 503,
}
EVENT_POLL_S = 0.05
HEARTBEAT_S = 5.0
TOKEN_IN_PATH = re.compile(r"/k/([\w-]+)(?=/)")


def failure(error: BandloomError, status: int | None = None) -> Response:
    return JSONResponse(
        {"error": wire.Failure.of(error).model_dump()}, status or STATUSES.get(type(error), 500)
    )


def build_app(connection: Connection) -> Starlette:
    routes = [
        Route(
            f"/{name}", partial(_run, connection, kind), methods=["POST"] if kind.writes else ["GET", "POST"]
        )
        for name, kind in COMMANDS.items()
        if not kind.for_hosts
    ]
    routes.append(Route("/stream", partial(_stream_events, connection)))
    routes.append(Route("/openapi.json", lambda request: JSONResponse(specification())))
    return Starlette(routes=routes, exception_handlers={BandloomError: lambda _, error: failure(error)})  # pyright: ignore


async def _run(connection: Connection, kind: type[Command[Any]], request: Request) -> Response:
    arguments: dict[str, Any] = dict(request.query_params)
    wanted = arguments.pop("array", None)
    uploads = []
    if kind is LoadModel:
        uploads = [np.frombuffer(await _body(request, wire.MAX_PART_BYTES), np.uint8)]
    elif body := await _body(request, wire.MAX_JSON_BYTES):
        arguments |= wire.decode([body])[0]
    result, arrays = await _exchange(connection, request, kind.parse(arguments, kind.command), uploads)
    if wanted is None:
        return Response(wire.encode(result.model_dump(mode="json"), arrays)[0], media_type="application/json")
    if wanted not in map(str, range(len(arrays))):
        raise InputError(
            f"'{kind.command}' gives {len(arrays)} arrays, counted from 0, and no array '{wanted}'."
        )
    array = arrays[int(wanted)]
    layout = {"X-Dtype": array.dtype.name, "X-Shape": json.dumps(array.shape)}
    return Response(array.tobytes(), headers=layout, media_type="application/octet-stream")


async def _exchange(
    connection: Connection, request: Request, command: Command[R], arrays: wire.Arrays = ()
) -> tuple[R, list[np.ndarray]]:
    request_id = request.headers.get("idempotency-key", "")
    send = partial(connection.exchange, command, arrays, request_id, request.scope["key"])
    # An abort does not share its threads with other requests, which may all be waiting.
    return await (asyncio.to_thread(send) if isinstance(command, Abort) else run_in_threadpool(send))


async def _body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise InputError(f"This request's body may be at most {limit} bytes.")
    return bytes(body)


async def _stream_events(connection: Connection, request: Request) -> Response:
    asked = GetEvents.parse(dict(request.query_params), "stream")
    kept = (await _exchange(connection, request, GetEvents()))[0].events

    async def lines() -> AsyncIterator[str]:
        wanted, beat_at = GetEvents(since=first_event(kept, asked.since)), time.perf_counter()
        while True:
            for event in (await _exchange(connection, request, wanted))[0].events:
                yield f"id: {event.number}\ndata: {event.model_dump_json()}\n\n"
                wanted, beat_at = GetEvents(since=event.number + 1), time.perf_counter()
            if time.perf_counter() - beat_at > HEARTBEAT_S:
                yield ":\n"  # A comment, with no blank line that could pass for the end of an event.
                beat_at = time.perf_counter()
            await asyncio.sleep(EVENT_POLL_S)

    return StreamingResponse(lines(), media_type="text/event-stream")


class RequireToken:
    """Refuses requests without a token, given as `Authorization: Bearer TOKEN` or a leading `/k/TOKEN`."""

    def __init__(self, app: ASGIApp, keyring: Keyring, owner_secret: str | None) -> None:
        self._app = app
        self._keyring = keyring
        self._owner_secret = owner_secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        in_path = TOKEN_IN_PATH.match(scope["path"])
        token = in_path[1] if in_path else headers.get("authorization", "").removeprefix("Bearer ")
        is_owner = bool(self._owner_secret) and secrets.compare_digest(
            token.encode(), f"{self._owner_secret}".encode()
        )
        key = None if is_owner else self._keyring.by_token(token)
        if "origin" in headers:
            app = failure(DeniedError("Web pages may not use this port."))
        elif is_owner or key:
            app = self._app
            scope = {**scope, "root_path": in_path[0] if in_path else "", "key": key and key.name}
        else:
            app = failure(
                DeniedError("This needs a token: `bandloom status --json` gives an address with it."), 401
            )
        await app(scope, receive, send)
