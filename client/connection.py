"""Commands and their replies, from any number of threads."""

import time
import uuid
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import zmq

from ..protocols import wire
from ..protocols.commands import Command, R
from ..protocols.errors import InputError, NoDaemonError, TooFastError
from .endpoint import Endpoint

if TYPE_CHECKING:
    import numpy as np

FIRST_RETRY_S = 1.0
SLOW_DOWN_S = 0.02


class Connection:
    """Each call borrows a socket of its own, so no caller can get another's answer."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self._timeout = timeout
        self._idle: deque[zmq.Socket] = deque()

    def exchange(
        self,
        command: Command[R],
        arrays: wire.Arrays = (),
        request_id: str = "",
        on_behalf_of: str | None = None,
    ) -> tuple[R, list["np.ndarray"]]:
        request = {
            "protocol": wire.PROTOCOL_VERSION,
            "id": request_id or uuid.uuid4().hex,
            "command": command.command,
            "arguments": command.model_dump(mode="json", exclude_unset=True),
            "on_behalf_of": on_behalf_of,
        }
        parts, deadline = wire.encode(request, arrays), time.perf_counter() + self._timeout
        if len(parts[0]) > wire.MAX_JSON_BYTES or any(each.nbytes > wire.MAX_PART_BYTES for each in arrays):
            raise InputError(f"'{command.command}' is larger than a request may be.")
        while True:
            body, pixels = wire.decode(self._send_until_answered(parts, deadline), wire.MAX_PART_BYTES)
            if "error" not in body:
                return cast(R, command.result.model_validate(body["result"])), pixels
            error = wire.Failure.model_validate(body["error"]).error()
            if (
                not isinstance(error, TooFastError)
                or on_behalf_of
                or time.perf_counter() > deadline - 2 * SLOW_DOWN_S
            ):
                raise error
            time.sleep(SLOW_DOWN_S)

    def close(self) -> None:
        with suppress(IndexError):  # Other threads take sockets too.
            while True:
                self._idle.pop().close()

    def _send_until_answered(self, parts: list[Any], deadline: float) -> list[zmq.Frame]:
        """Sends again on a new socket after a silence. The request's id keeps it from running twice."""
        patience = FIRST_RETRY_S
        while (left := deadline - time.perf_counter()) > 0:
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
