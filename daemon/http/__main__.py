import asyncio
import socket
from typing import Any

import uvicorn

from ...client import Client
from ...client.endpoint import LocalEndpoint
from ...protocols.home import Home
from ...protocols.rpc.status import Greeting, WebSetup
from ..children import Parent
from ..keyring import Keyring
from .routes import RequireToken, build_app

MOST_CONNECTIONS = 256


def serve(
    address: tuple[str, int], owner_secret: str | None, **tls: Any
) -> tuple[uvicorn.Server, socket.socket]:
    guarded = RequireToken(app, Keyring(Home.find(setup.home)), owner_secret)
    # No access log: an address can hold a token.
    options = {"access_log": False, "log_level": "warning", "limit_concurrency": MOST_CONNECTIONS}
    config = uvicorn.Config(guarded, lifespan="off", ws="none", proxy_headers=False, **options, **tls)
    config.load()
    listener = socket.create_server(address)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return uvicorn.Server(config), listener


async def run_all() -> None:
    await asyncio.gather(*(server.serve([listener]) for server, listener in servers))


parent = Parent()
parent.leave_with_parent()
setup = WebSetup.model_validate_json(parent.setup)
app = build_app(Client(endpoint=LocalEndpoint(setup.address)).connection)
servers = [serve(("127.0.0.1", setup.port), setup.address.secret)]
if setup.listen and setup.tls:
    servers.append(serve(setup.listen, None, ssl_certfile=setup.tls.certificate, ssl_keyfile=setup.tls.key))
parent.send(Greeting(url=f"http://127.0.0.1:{servers[0][1].getsockname()[1]}/k/{setup.address.secret}"))
asyncio.run(run_all())
