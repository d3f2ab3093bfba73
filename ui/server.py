"""Serves the page and its pictures, to those who know the token."""

import asyncio
import json
import os
import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ..protocols.rpc.status import WebSetup
from .state.app_state import AppState

REFUSAL = "This address does not open the bench screen. `bandloom status` gives the one that does."
SAFEGUARDS = {
    "Referrer-Policy": "no-referrer",
    # Vue compiles its templates in the page.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'self'",
}
LONGEST_WAIT_S = 1.5
POLL_S = 0.008
# Enough that Stop never waits for a thread behind slower commands.
THREADS = 64
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 3 3"><path d="M0 0h1v3H0z" fill="#56B4E9"/>'
    '<path d="M1 0h1v3H1z" fill="#F0E442"/><path d="M2 0h1v3H2z" fill="#D55E00"/></svg>'
)


class RequireOwnPage:
    """Lets in this origin alone, with the token in the path: a cookie would go to every other local port."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, f"{prefix}/".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in SAFEGUARDS.items():
                    MutableHeaders(scope=message).append(name, value)
            await send(message)

        if scope["type"] == "lifespan" or self._allows(scope):
            await self._app(scope, receive, send_guarded)
        else:
            refusal = PlainTextResponse(REFUSAL, 403) if scope["type"] == "http" else WebSocketClose()
            await refusal(scope, receive, send)

    def _allows(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        own = f"http://{headers.get('host')}"
        start = f"{scope['path']}/".encode(errors="replace")[: len(self._prefix)]
        return secrets.compare_digest(start, self._prefix) and headers.get("origin", own) == own


def serve(listener: socket.socket, token: str, setup: WebSetup) -> None:
    # NiceGUI reads this when it is imported, and would otherwise look in the working directory.
    os.environ["NICEGUI_STORAGE_PATH"] = str(Path(setup.home) / "private" / "screen")
    from nicegui import binding, ui

    # This process yields to a scan, so a late update is no cause for a line in the log.
    binding.MAX_PROPAGATION_TIME = 1.0

    from .page import build_page

    state, prefix = AppState(setup), f"/k/{token}"
    app = FastAPI(openapi_url=None)

    @app.get(prefix + "/picture/{name}")
    async def picture(name: str, after: str = "") -> Response:
        """Answers once the picture has changed. A viewer asks when it is ready, so frames never pile up."""
        if (feed := state.feeds.get(name)) is None:
            return Response(status_code=404)
        until, headers = time.perf_counter() + LONGEST_WAIT_S, {"Cache-Control": "no-store"}
        while (version := str(hash(feed.state()))) == after:
            if time.perf_counter() > until:
                return Response(status_code=204, headers=headers)
            await asyncio.sleep(POLL_S)
        facts, content = await asyncio.to_thread(lambda: feed.draw().encoded())
        headers["X-Facts"] = json.dumps({**facts, "version": version})
        return Response(content, headers=headers, media_type="image/jpeg")

    @app.get(prefix + "/report/{model}")
    def report(model: str) -> Response:
        if (page := state.learning.report(model)) is None:
            return Response(status_code=404)
        return FileResponse(page, headers={"Content-Security-Policy": "sandbox allow-downloads"})

    @ui.page("/", response_timeout=60)
    async def page(panel: str = "") -> None:
        # The daemon is not followed while nobody looks, and the first sight must not be an old one.
        await asyncio.to_thread(state.bench.refresh)
        build_page(state, panel)

    ui.run_with(
        app,
        mount_path=prefix,
        title="Bandloom",
        favicon=ICON,
        dark=True,
        language="en-US",
        tailwind=False,
        reconnect_timeout=30,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    # No access log: every address holds the token.
    config = uvicorn.Config(
        RequireOwnPage(app, prefix), access_log=False, log_level="warning", proxy_headers=False
    )

    async def run() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        await uvicorn.Server(config).serve([listener])

    asyncio.run(run())
