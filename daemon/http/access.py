"""Who gets in over HTTP. There are no cookies, so a page in the operator's browser has nothing to ride on."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from ...protocols.errors import DeniedError
from ..keyring import Keyring
from .routes import failure

TOKEN_IN_PATH = re.compile(r"/k/([\w-]+)(?=/)")


class RequireToken:
    """The token comes as `Authorization: Bearer TOKEN`, or at the start of the path as `/k/TOKEN`."""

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
