"""Admits the owner by this run's secret on loopback, and others by CURVE, each with a key."""

import asyncio
import errno
import logging
import secrets
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from socket import create_server

import zmq
from zmq.auth import base as zap

from ...client.endpoint import PORTS, configure
from ...protocols.errors import DeniedError, InputError
from ...protocols.home import Home
from ...protocols.rpc.status import Address
from ...protocols.rpc.wire import OWNER
from ...store.files import remove, write_durably
from ..keyring import Keyring, private_folder

LOOK_AT_KEYS_MS = 500
REBIND_TRIES = 200


@dataclass(frozen=True)
class Caller:
    name: str
    read_only: bool = False

    @property
    def is_owner(self) -> bool:
        return self.name == OWNER


class Authenticator:
    def __init__(self, home: Home, listen: tuple[str, int] | None = None) -> None:
        """Starts authenticating. `listen` is a further address, and the first of three ports in a row."""
        self._home = home
        self._listen = listen
        self._keyring = Keyring(home)
        private_folder(home)
        # New for each run, so that a port left by a killed daemon is no use to whoever takes it over.
        self._secret = secrets.token_urlsafe(32)
        self._urls: dict[str, str] = {}
        self._key_urls: dict[str, str] = {}
        self._admitted: set[str] = set()
        self.on_key_removed: Callable[[], None] = lambda: None
        # A thread for commands and one for the stream, so that an answer never queues behind frames.
        self.context = zmq.Context(io_threads=2)
        log = logging.getLogger(__name__)
        log.setLevel(logging.INFO)  # Below this, pyzmq logs every password that it accepts.
        self._authenticator = zap.Authenticator(self.context, log=log)
        self._authenticator.start()
        for port in PORTS:
            self._authenticator.configure_plain(port, {OWNER: self._secret})
            self._authenticator.configure_curve_callback(port, self)
        threading.Thread(target=self._authenticate, name="gate", daemon=True).start()

    def listen(self, port: str, kind: int, largest_part: int) -> zmq.Socket:
        socket = self.context.socket(kind)
        configure(socket)
        socket.affinity = 1 if port == "commands" else 2
        socket.maxmsgsize = largest_part
        socket.zap_domain = port.encode()
        # Each address keeps the mechanism that was set when it was bound.
        socket.plain_server = True
        socket.bind("tcp://127.0.0.1:*")
        self._urls[port] = socket.get_string(zmq.LAST_ENDPOINT)
        if self._listen:
            socket.curve_secretkey = self._keyring.server_secret()
            socket.curve_server = True
            url = f"tcp://{self._listen[0]}:{self._listen[1] + PORTS.index(port)}"
            try:
                _bind_fixed_port(socket, url)
                self._key_urls[port] = socket.get_string(zmq.LAST_ENDPOINT)
            except (zmq.ZMQError, OSError) as error:
                socket.close()
                raise InputError(f"Cannot listen on {url}: {error.strerror}.") from None
        return socket

    def readmit(self, port: str, socket: zmq.Socket) -> None:
        """Drops the connections of all keys; those that are still known come back by themselves."""
        socket.unbind(self._key_urls[port])
        for _ in range(REBIND_TRIES):
            # The port is let go in the background.
            time.sleep(0.05)
            try:
                _bind_fixed_port(socket, self._key_urls[port])
                return
            except (zmq.ZMQError, OSError) as error:
                if error.errno not in (zmq.EADDRINUSE, errno.EADDRINUSE):
                    raise
        logging.getLogger(__name__).error("%s could not be listened on again.", self._key_urls[port])

    def callback(self, port: str, public_key: bytes) -> bool:
        """Tells ZeroMQ's authenticator whether a CURVE client may connect."""
        key = self._keyring.by_public_key(public_key.decode())
        if key:
            self._admitted.add(key.public_key)
        return key is not None and not (port == "inlet" and key.read_only)

    def caller(self, user_id: str, on_behalf_of: str | None) -> Caller:
        """Who sent a request. The HTTP server connects as the owner, and says whose token it saw."""
        if user_id == OWNER and on_behalf_of is None:
            return Caller(OWNER)
        if user_id == OWNER:
            key = self._keyring.by_name(on_behalf_of or "")
        else:
            key = self._keyring.by_public_key(user_id)
        if key is None:
            raise DeniedError("This key has been removed.")
        return Caller(key.name, key.read_only)

    @property
    def address(self) -> Address:
        return Address(**self._urls, secret=self._secret)

    def open_to_clients(self) -> None:
        write_durably(self._home.address_file, self.address.model_dump_json().encode())

    def close(self) -> None:
        """Closes the ports, which ends the threads that use their sockets."""
        remove(self._home.address_file)
        self.context.term()

    def _authenticate(self) -> None:
        """Answers ZAP requests. pyzmq's own thread needs socket readers, which Windows' event loop lacks."""
        with (
            self._authenticator.zap_socket as requests,
            asyncio.Runner() as runner,
            suppress(zmq.ContextTerminated),
        ):
            while True:
                if requests.poll(LOOK_AT_KEYS_MS):
                    runner.run(self._authenticator.handle_zap_message(requests.recv_multipart()))
                if self._admitted and self._admitted - {key.public_key for key in self._keyring.keys()}:  # noqa: SIM118
                    self._admitted.clear()
                    self.on_key_removed()


def _bind_fixed_port(socket: zmq.Socket, url: str) -> None:
    """Binds a port that can be bound again at once; on Windows, ZeroMQ's own listener would bar it."""
    if sys.platform == "win32":
        host, _, number = url.removeprefix("tcp://").rpartition(":")
        socket.use_fd = create_server((host.strip("*"), int(number))).detach()
    socket.bind(url)
