"""Who gets the screen. The token is in the path, since a cookie would also go to every other local port."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

REFUSAL = "This address does not open the bench screen. `bandloom status` gives the one that does."
SAFEGUARDS = {
    "Referrer-Policy": "no-referrer",
    # Vue compiles its templates in the page.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'self'",
}


class RequireToken:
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
