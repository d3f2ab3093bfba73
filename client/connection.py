"""Commands and their replies, from any number of threads."""

import time
import uuid
from collections import deque
from typing import TYPE_CHECKING, Any, cast

import zmq

from ..protocols import wire
from ..protocols.commands import Command, R
from ..protocols.errors import NoDaemonError
from .endpoint import Endpoint

if TYPE_CHECKING:
    import numpy as np

FIRST_RETRY_S = 1.0


class Connection:
    """Each call borrows a socket of its own, so no caller can get another's answer."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self._timeout = timeout
        self._idle: deque[zmq.Socket] = deque()

    def exchange(self, command: Command[R], arrays: wire.Arrays = ()) -> tuple[R, list["np.ndarray"]]:
        request = {
            "protocol": wire.PROTOCOL_VERSION,
            "id": uuid.uuid4().hex,
            "command": command.command,
            "arguments": command.model_dump(mode="json", exclude_unset=True),
        }
        body, pixels = wire.decode(
            self._send_until_answered(wire.encode(request, arrays)), wire.MAX_PART_BYTES
        )
        if "error" in body:
            raise wire.Failure.model_validate(body["error"]).error()
        return cast(R, command.result.model_validate(body["result"])), pixels

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _send_until_answered(self, parts: list[Any]) -> list[zmq.Frame]:
        """Sends again on a new socket after a silence. The request's id keeps it from running twice."""
        deadline = time.monotonic() + self._timeout
        patience = FIRST_RETRY_S
        while (left := deadline - time.monotonic()) > 0:
            socket = self._borrow()
            reply = None
            try:
                socket.send_multipart([b"", *parts], copy=False, flags=zmq.NOBLOCK)
                if socket.poll(round(1000 * min(patience, left))):
                    reply = socket.recv_multipart(copy=False)
            except zmq.Again:
                time.sleep(min(0.1, left))
            finally:
                if reply is None:
                    socket.close()
                    self.close()
            if reply is not None:
                self._idle.append(socket)
                return reply[1:]
            patience *= 2
        raise NoDaemonError(
            f"The daemon gave no answer in {self._timeout:g} s. It is stuck, or it does not accept this "
            "client's secret or key, which ZeroMQ answers with silence."
        )

    def _borrow(self) -> zmq.Socket:
        try:
            return self._idle.pop()
        except IndexError:
            return self.endpoint.connect(zmq.DEALER, "commands")
