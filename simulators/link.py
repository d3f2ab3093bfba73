"""Messages to and from a bench: a line of JSON, then the raw bytes of an array if it announces one."""

import json
import socket
import threading
from io import BufferedIOBase
from typing import Any

import numpy as np

from ..protocols.errors import BandloomError, DeviceError, InputError

HOST = "127.0.0.1"
_TIMEOUT_S = 120.0


def write_result(connection: socket.socket, result: Any) -> None:
    if isinstance(result, np.ndarray):
        write_line(connection, {"dtype": result.dtype.str, "shape": result.shape})
        connection.sendall(np.ascontiguousarray(result).data)
    else:
        write_line(connection, {"result": result})


def write_line(connection: socket.socket, message: dict[str, Any]) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def failure(error: Exception) -> dict[str, Any]:
    return {"error": str(error), "bad_input": isinstance(error, InputError)}


def read_result(stream: BufferedIOBase, into: np.ndarray | None = None) -> Any:
    """Raises the bench's own errors, and `ConnectionError` if it has gone."""
    if not (line := stream.readline()).endswith(b"\n"):
        raise ConnectionError("it has stopped")
    reply = json.loads(line)
    if "error" in reply:
        raise (InputError if reply["bad_input"] else BandloomError)(reply["error"])
    if "result" in reply:
        return reply["result"]
    array = np.empty(reply["shape"], reply["dtype"]) if into is None else into
    if stream.readinto(array.data) != array.nbytes:
        raise ConnectionError("it has stopped")
    return array


class Link:
    """A connection to a bench. `name` starts its errors; `call` is safe from any thread."""

    def __init__(self, name: str, port: int) -> None:
        self._name = name
        self._lock = threading.Lock()
        try:
            self._socket = socket.create_connection((HOST, port), _TIMEOUT_S)
        except OSError as error:
            raise self._gone(error) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self._socket.makefile("rb")

    def call(self, command: str, **arguments: Any) -> Any:
        with self._lock:
            self.send(command, **arguments)
            return self.receive()

    def send(self, command: str, **arguments: Any) -> None:
        try:
            write_line(self._socket, {"command": command, "arguments": arguments})
        except OSError as error:
            raise self._gone(error) from None

    def receive(self, into: np.ndarray | None = None) -> Any:
        try:
            return read_result(self._stream, into)
        except OSError as error:
            # A late reply must never be taken for the next one.
            self.close()
            raise self._gone(error) from None

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def _gone(self, error: OSError) -> DeviceError:
        return DeviceError(f"the simulated bench does not answer ({error}); start it again.", self._name)
