"""The bench screen's process, which the supervisor starts."""

import secrets
import select
import socket
import sys

import psutil

from ..daemon.children import Parent
from ..protocols.rpc.status import Greeting, WebSetup

# A tenth of a contested core: training and playback yield to a scan, and Stop still gets through.
NICENESS = 10


def main() -> None:
    parent = Parent()
    parent.leave_with_parent()
    setup = WebSetup.model_validate_json(parent.setup)
    listener = socket.create_server(("127.0.0.1", setup.port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_urlsafe(24)
    parent.send(Greeting(url=f"http://127.0.0.1:{listener.getsockname()[1]}/k/{token}/"))
    # Before any library starts a thread, since on Linux each has its own priority.
    own = psutil.Process()
    own.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS if sys.platform == "win32" else own.nice() + NICENESS)
    # The page's libraries take seconds to load, which a daemon that nobody looks at is spared.
    select.select([listener], [], [])

    from .server import serve

    serve(listener, token, setup)


if __name__ == "__main__":
    main()
