"""The bench's process. It reads its configuration from standard input, and ends when that closes."""

import contextlib
import json
import os
import signal
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from typing import Any

import cv2
from pydantic import ValidationError, validate_call

from ..protocols.errors import BandloomError, InputError
from ..protocols.rpc.pipes import take_pipes
from .bench_state import BenchState
from .link import HOST, failure, write_line, write_result
from .records import BenchConfig

_LONGEST_REQUEST = 4096


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    commands: dict[str, Callable[..., Any]]

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A killed daemon, or a caller that speaks something else, just loses its connection.
        with contextlib.suppress(OSError, ValueError), request.makefile("rb") as stream:
            while line := stream.readline(_LONGEST_REQUEST):
                message = json.loads(line)
                try:
                    result = self._run(message["command"], message["arguments"])
                except Exception as error:
                    write_line(request, failure(error))
                else:
                    write_result(request, result)

    def _run(self, command: str, arguments: dict[str, Any]) -> Any:
        try:
            return self.commands[command](**arguments)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"Simulated bench, {command}: {problem['loc'][0]}: {problem['msg']}.") from None


def main() -> None:
    from_parent, to_parent = take_pipes()

    def answer(message: object) -> None:
        to_parent.write(json.dumps(message).encode() + b"\n")
        to_parent.flush()

    # Ctrl-C is for the daemon, which needs the bench to close its light.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Serial devices share this interpreter with the renderer, and must not wait long for it.
    sys.setswitchinterval(0.0002)
    cv2.setNumThreads(1)
    server = _Server((HOST, 0), socketserver.BaseRequestHandler)
    port = server.server_address[1]
    try:
        state = BenchState(BenchConfig.model_validate_json(from_parent.readline()), port)
    except BandloomError as error:
        answer(failure(error))
        return
    server.commands = {
        name: validate_call(getattr(state, name)) for name in vars(BenchState) if name[0] != "_"
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    answer({"result": port})
    from_parent.read()
    os._exit(0)  # A thread that is inside OpenCV while Python tidies up would abort the process.


if __name__ == "__main__":
    main()
