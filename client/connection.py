"""Commands and their replies, from any number of threads."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

import zmq

from ..protocols.commands import Command, R
from ..protocols.errors import InputError, NoDaemonError, TooFastError
from ..protocols.rpc import wire
from .channel import Channel, Heartbeat
from .endpoint import Endpoint

if TYPE_CHECKING:
    import numpy as np

CHECK_S = 0.05
MOST_TRIES = 8
SLOW_DOWN_S = 0.02
RESTARTED = "The daemon has restarted, so some of what it told is lost; its events count from 0 again."

T = TypeVar("T")


class Connection:
    """Sends commands to the daemon.

    Each call borrows a channel of its own, so no caller can get another's answer.
    """

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self.timeout = timeout
        self._idle: deque[Channel] = deque()

    def exchange(
        self,
        command: Command[R],
        arrays: wire.Arrays = (),
        request_id: str = "",
        on_behalf_of: str | None = None,
        run: str | None = None,
    ) -> tuple[R, list["np.ndarray"]]:
        """Gives the result and its arrays. With `run`, a daemon that has restarted since is not asked."""
        request = {
            "protocol": wire.PROTOCOL_VERSION,
            "id": request_id or uuid.uuid4().hex,
            "command": command.command,
            "arguments": command.model_dump(mode="json", exclude_unset=True),
            "on_behalf_of": on_behalf_of,
        }
        parts, deadline = wire.encode(request, arrays), time.perf_counter() + self.timeout
        if len(parts[0]) > wire.MAX_JSON_BYTES or any(each.nbytes > wire.MAX_PART_BYTES for each in arrays):
            raise InputError(f"'{command.command}' is larger than a request may be.")
        while True:
            body, pixels = wire.decode(self._send_until_answered(command, parts, run), wire.MAX_PART_BYTES)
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

    def run(self) -> str | None:
        """What the daemon calls its present run: a restart changes it."""
        channel = self.greeted()
        self.give_back(channel)
        return channel.run

    def greeted(self) -> Channel:
        """Borrows a channel on which the daemon has answered."""
        with self._heartbeat() as heartbeat:
            while True:
                channel = self.borrow()
                if channel.run is not None or self._wait(channel, channel.ping, heartbeat):
                    return channel
                heartbeat.check()

    def borrow(self) -> Channel:
        with suppress(IndexError):
            while (channel := self._idle.pop()).broken:
                channel.close()
            return channel
        return Channel(self.endpoint)

    def give_back(self, channel: Channel | None) -> None:
        if channel and channel.run is not None and not channel.awaits_answer:
            self._idle.append(channel)
        elif channel:
            channel.close()

    def _send_until_answered(self, command: Command[R], parts: list[Any], run: str | None) -> list[zmq.Frame]:
        """Sends again only when the connection has broken. The request's id keeps it from running twice."""
        for attempt in range(MOST_TRIES):
            channel = self.greeted()
            if run is not None and channel.run != run:
                self.give_back(channel)
                raise NoDaemonError(
                    f"The daemon restarted before it answered '{command.command}', which may have been "
                    "carried out: look before sending it again."
                    if attempt and command.writes
                    else RESTARTED
                )
            if command.writes:
                run = channel.run  # The next run would not know the id.
            channel.send(parts)
            with self._heartbeat() as heartbeat:
                if reply := self._wait(channel, channel.receive, heartbeat):
                    self.give_back(channel)
                    return reply
        raise NoDaemonError("The connection to the daemon keeps breaking: check the network.")

    def _wait(self, channel: Channel, answer: Callable[[float], T], heartbeat: Heartbeat) -> T | None:
        """Waits for as long as the daemon lives. Without an answer, the channel has broken and is closed."""
        answered = None
        try:
            while not (answered := answer(CHECK_S)) and not channel.broken:
                heartbeat.check()
                if None not in (channel.run, heartbeat.run) and heartbeat.run != channel.run:
                    break  # A computer that lost power never closed it.
        finally:
            if not answered:
                channel.close()
                self.close()  # Those that are idle may have broken unnoticed.
        return answered

    @contextmanager
    def _heartbeat(self) -> Iterator[Heartbeat]:
        heartbeat = Heartbeat(self.endpoint, self.borrow, self.timeout)
        try:
            yield heartbeat
        finally:
            self.give_back(heartbeat.channel)
