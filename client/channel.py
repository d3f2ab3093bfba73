"""One connection to the command port, and the heartbeat that tells a slow daemon from a dead one."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import zmq

from ..protocols.commands import GetStatus
from ..protocols.errors import DeniedError, NoDaemonError
from ..protocols.rpc import wire
from .endpoint import Endpoint

HEARTBEAT_S = 1.0
# After this much silence, a computer that takes no new connection is off or cut off.
UNREACHABLE_S = 10.0
# A longer gap between checks is this program's own sleep, which says nothing of the daemon.
LONGEST_GAP_S = 3.0


class Channel:
    """One command socket to the daemon.

    It never reconnects, so all its answers come from one `run` of the daemon, known after a ping.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._socket = endpoint.connect(zmq.DEALER, "commands")
        self._opened_at = time.perf_counter()
        self._connected = False
        self.run: str | None = None
        self.awaits_answer = False

    @property
    def broken(self) -> bool:
        """Whether the connection has ended, or has failed to come about."""
        if self._socket.poll(0, zmq.POLLIN | zmq.POLLOUT):
            return False
        return self._connected or time.perf_counter() - self._opened_at > UNREACHABLE_S

    def send(self, parts: list[Any]) -> None:
        with suppress(zmq.Again):  # It is `broken` then.
            self._socket.send_multipart([b"", *parts], copy=False, flags=zmq.NOBLOCK)
        self._connected = self.awaits_answer = True

    def receive(self, seconds: float) -> list[zmq.Frame] | None:
        if not self._socket.poll(round(1000 * seconds)):
            return None
        with suppress(zmq.Again):
            reply = self._socket.recv_multipart(zmq.NOBLOCK, copy=False)
            self.awaits_answer = False
            return reply[1:]

    def ping(self, seconds: float) -> bool:
        """Whether the daemon has answered; if not, a later call waits on for the same answer."""
        if not self.awaits_answer:
            if not self._socket.poll(round(1000 * seconds), zmq.POLLOUT):
                return False
            self.send(wire.encode({"command": GetStatus.command}))
        if (reply := self.receive(seconds)) is None:
            return False
        body, _ = wire.decode(reply, wire.MAX_PART_BYTES)
        self.run = body.get("run", "")
        if "error" in body and isinstance(error := wire.Failure(**body["error"]).error(), DeniedError):
            raise error
        return True

    def close(self) -> None:
        self._socket.close()


class Heartbeat:
    """Pings on a channel of its own. ZeroMQ's heartbeats wait behind a long message, and then cut it off."""

    def __init__(
        self, endpoint: Endpoint, borrow: Callable[[], Channel], timeout: float, first: Channel | None = None
    ) -> None:
        self._endpoint, self._borrow, self._timeout = endpoint, borrow, timeout
        self.channel = first
        self.run = first.run if first else None
        self.heard()

    def heard(self) -> None:
        self._silent_s, self._probe_after_s, self._checked_at = 0.0, UNREACHABLE_S, time.perf_counter()

    def check(self) -> None:
        """Raises `NoDaemonError` if the daemon has gone, or has been silent for too long. Call it often."""
        now = time.perf_counter()
        self._silent_s += min(now - self._checked_at, LONGEST_GAP_S)
        self._checked_at = now
        if self.channel and self.channel.broken:
            self.channel.close()
            self.channel = None
        due = self._silent_s >= min(HEARTBEAT_S, self._timeout / 4)
        interrupted = self.run is not None and (self.channel is None or self.channel.run != self.run)
        if (due or interrupted) and self._ping():
            self.heard()
        elif self._silent_s > self._timeout:
            if self.channel:
                self.channel.close()
            self.channel, self.run = None, None
            self.heard()
            raise NoDaemonError(
                f"The daemon gave no answer in {self._timeout:g} s. It is stuck or cut off, or it does not "
                "accept this client's secret or key, which ZeroMQ answers with silence."
            )

    def _ping(self) -> bool:
        try:
            self.channel = self.channel or self._borrow()
        except NoDaemonError as error:
            # A link that is full can be slow to take a new connection.
            if isinstance(error.__cause__, TimeoutError) and self._silent_s < UNREACHABLE_S:
                return False
            raise
        if self.channel.ping(0):
            self.run = self.channel.run
            return True
        if self._silent_s > self._probe_after_s:
            # The computer of a daemon that is only suspended or busy still takes connections.
            self._probe_after_s += UNREACHABLE_S
            Channel(self._endpoint).close()
        return False
