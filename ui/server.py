"""Serves the page and its pictures."""

import asyncio
import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import FileResponse

from ..protocols.rpc.children import WebSetup
from .access import RequireToken
from .state.app_state import AppState

LONGEST_WAIT_S = 1.5
POLL_S = 0.008
# Enough that Stop never waits for a thread behind slower commands.
THREADS = 64
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 3 3"><path d="M0 0h1v3H0z" fill="#56B4E9"/>'
    '<path d="M1 0h1v3H1z" fill="#F0E442"/><path d="M2 0h1v3H2z" fill="#D55E00"/></svg>'
)


def serve(listener: socket.socket, token: str, setup: WebSetup) -> None:
    # NiceGUI reads this when it is imported, and would otherwise look in the working directory.
    os.environ["NICEGUI_STORAGE_PATH"] = str(Path(setup.home) / "private" / "screen")
    from nicegui import ui

    from .page import build_page

    desk, prefix = AppState(setup), f"/k/{token}"
    app = FastAPI(openapi_url=None)

    @app.get(prefix + "/picture/{name}")
    async def picture(name: str, after: str = "") -> Response:
        """Answers once the picture has changed. A viewer asks when it is ready, so frames never pile up."""
        if (feed := desk.feeds.get(name)) is None:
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
        if (page := desk.learning.report(model)) is None:
            return Response(status_code=404)
        return FileResponse(page, headers={"Content-Security-Policy": "sandbox allow-downloads"})

    @ui.page("/", response_timeout=60)
    async def page(panel: str = "") -> None:
        # The daemon is not followed while nobody looks, and the first sight must not be an old one.
        await asyncio.to_thread(desk.bench.refresh)
        build_page(desk, panel)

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
        RequireToken(app, prefix), access_log=False, log_level="warning", proxy_headers=False
    )

    async def run() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        await uvicorn.Server(config).serve([listener])

    asyncio.run(run())
