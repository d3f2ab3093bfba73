"""Who gets in: every port is on loopback, and wants the secret of this run."""

import secrets

import zmq
from zmq.auth.thread import ThreadAuthenticator

from ...client.endpoint import QUEUED_MESSAGES
from ...protocols.home import Home
from ...protocols.status import Address
from ...protocols.wire import OWNER
from ...store.files import write_durably


class Gate:
    def __init__(self, home: Home) -> None:
        self._home = home
        # New for each run, so that a port left by a killed daemon is no use to whoever takes it over.
        self._secret = secrets.token_urlsafe(32)
        self._urls: dict[str, str] = {}
        # A thread for commands and one for the stream, so that an answer never queues behind frames.
        self.context = zmq.Context(io_threads=2)
        self._authenticator = ThreadAuthenticator(self.context)
        self._authenticator.start()
        self._authenticator.configure_plain(passwords={OWNER: self._secret})

    def listen(self, port: str, kind: int, largest_part: int) -> zmq.Socket:
        socket = self.context.socket(kind)
        socket.linger = 0
        socket.affinity = 1 if port == "commands" else 2
        socket.maxmsgsize = largest_part
        socket.set_hwm(QUEUED_MESSAGES)
        socket.plain_server = True
        self._urls[port] = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        return socket

    @property
    def address(self) -> Address:
        return Address(**self._urls, secret=self._secret)

    def open_to_clients(self) -> None:
        self._home.private.mkdir(mode=0o700, exist_ok=True)
        self._home.private.chmod(0o700)
        write_durably(self._home.address_file, self.address.model_dump_json().encode())

    def close(self) -> None:
        """Ends the threads that use its sockets too."""
        self._home.address_file.unlink(missing_ok=True)
        self._authenticator.stop()
        self.context.term()
