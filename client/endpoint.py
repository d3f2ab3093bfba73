"""Finding a daemon, and opening sockets that it will let in."""

import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import zmq

from ..protocols.errors import InputError, NoDaemonError
from ..protocols.home import Home
from ..protocols.rpc.status import Address
from ..protocols.rpc.wire import OWNER, ClientKey

# Bounds every queue: 16 calibrated frames of the largest cameras are about 100 MB.
QUEUED_MESSAGES = 16
# On another address than loopback, these have consecutive port numbers.
PORTS = ("commands", "stream", "inlet")
# The system ends a connection whose other end has lost power, however long that end's program is busy.
KEEPALIVE = {
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 10,
    zmq.TCP_KEEPALIVE_INTVL: 3,
    zmq.TCP_KEEPALIVE_CNT: 10,
}
UNACKNOWLEDGED_MS = 40_000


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
        except ValueError:
            raise NoDaemonError(
                f"{self.where.address_file} is damaged: start the daemon again with `bandloom serve`."
            ) from None


@dataclass(frozen=True)
class RemoteEndpoint:
    """A daemon that listens at `HOST:PORT` for holders of keys."""

    address: str
    key: ClientKey

    @classmethod
    def from_key_file(cls, address: str, path: str | Path) -> "RemoteEndpoint":
        try:
            return cls(address, ClientKey.model_validate_json(Path(path).read_bytes()))
        except (OSError, ValueError):
            raise InputError(f"{path} is not a key file from `bandloom keys add`.") from None

    def connect(self, kind: int, port: str) -> zmq.Socket:
        host, first = split_address(self.address)
        options = {
            zmq.CURVE_SERVERKEY: self.key.server_key.encode(),
            zmq.CURVE_PUBLICKEY: self.key.public_key.encode(),
            zmq.CURVE_SECRETKEY: self.key.secret_key.encode(),
        }
        return open_socket(kind, f"tcp://{host}:{first + PORTS.index(port)}", options)


Endpoint = LocalEndpoint | RemoteEndpoint
"""Its `connect` opens a socket to `commands`, `stream` or `inlet`, or raises `NoDaemonError`."""


def find_endpoint(home: str | Path | None, address: str | None, key: str | Path | None) -> Endpoint:
    """Finds the local or remote daemon's endpoint.

    What is not given comes from `BANDLOOM_ADDRESS`, `BANDLOOM_KEY` and `BANDLOOM_HOME`.
    """
    address = address or (None if home else os.environ.get("BANDLOOM_ADDRESS"))
    if not address:
        return LocalEndpoint(Home.find(home))
    if not (key := key or os.environ.get("BANDLOOM_KEY")):
        raise InputError(f"A daemon at {address} needs a key file: set BANDLOOM_KEY.")
    return RemoteEndpoint.from_key_file(address, key)


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) <= 65536 - len(PORTS):
        raise InputError(f"'{address}' is not HOST:PORT, such as 192.0.2.7:5555.")
    return host, int(port)


def open_socket(kind: int, url: str, options: dict[zmq.SocketOption, bytes]) -> zmq.Socket:
    # ZeroMQ would retry for ever in silence, where a user wants to hear at once that nobody is there.
    place = urlsplit(url)
    try:
        socket.create_connection((place.hostname, place.port or 0), timeout=3).close()
    except OSError as error:
        raise NoDaemonError(f"No daemon answers at {url}: start one with `bandloom serve`.") from error
    opened = zmq.Context.instance().socket(kind)
    configure(opened)
    for option, value in options.items():
        opened.set(option, value)
    if kind == zmq.DEALER:
        # It can then be written to exactly while its one connection stands.
        opened.immediate, opened.reconnect_ivl = 1, -1
        if sys.platform == "linux":  # It would try for a quarter of an hour; Windows gives up by itself.
            opened.tcp_maxrt = UNACKNOWLEDGED_MS
    opened.connect(url)
    return opened


def configure(opened: zmq.Socket) -> None:
    """Sets what all sockets share, at both ends."""
    for option, value in {**KEEPALIVE, zmq.LINGER: 0}.items():
        opened.set(option, value)
    # Subscriptions travel against the stream, and ZeroMQ drops those that find a queue full.
    opened.sndhwm = 0 if opened.type in (zmq.SUB, zmq.XSUB) else QUEUED_MESSAGES
    opened.rcvhwm = 0 if opened.type == zmq.PUB else QUEUED_MESSAGES
