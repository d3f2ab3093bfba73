"""Finding a daemon, and opening sockets that it will let in."""

import socket
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import urlsplit

import zmq

from ..protocols.errors import NoDaemonError
from ..protocols.home import Home
from ..protocols.status import Address
from ..protocols.wire import OWNER

# Bounds every queue: 16 calibrated frames of the largest cameras are about 100 MB.
QUEUED_MESSAGES = 16


class Endpoint(Protocol):
    def connect(self, kind: int, port: str) -> zmq.Socket:
        """A socket to the daemon's `commands`, `stream` or `inlet`. Raises `NoDaemonError`."""
        ...


@dataclass(frozen=True)
class LocalEndpoint:
    """The daemon of a home folder, wherever it listens now; or one whose address is known."""

    where: Home | Address

    def connect(self, kind: int, port: str) -> zmq.Socket:
        address = self.address()
        options = {zmq.PLAIN_USERNAME: OWNER.encode(), zmq.PLAIN_PASSWORD: address.secret.encode()}
        return open_socket(kind, getattr(address, port), options)

    def address(self) -> Address:
        if isinstance(self.where, Address):
            return self.where
        try:
            return Address.model_validate_json(self.where.address_file.read_bytes())
        except FileNotFoundError:
            raise NoDaemonError(
                f"No daemon is running for {self.where.root}: start one with `bandloom serve`."
            ) from None


def open_socket(kind: int, url: str, options: dict[zmq.SocketOption, bytes]) -> zmq.Socket:
    # ZeroMQ would retry for ever in silence, where a user wants to hear at once that nobody is there.
    place = urlsplit(url)
    try:
        socket.create_connection((place.hostname, place.port or 0), timeout=3).close()
    except OSError:
        raise NoDaemonError(f"No daemon answers at {url}: start one with `bandloom serve`.") from None
    opened = zmq.Context.instance().socket(kind)
    for option, value in {**options, zmq.LINGER: 0}.items():
        opened.set(option, value)
    opened.set_hwm(QUEUED_MESSAGES)
    opened.connect(url)
    return opened
