"""The daemon's stream: subscribing to it, publishing on it, and following one scan without gaps."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import zmq

from ..protocols.base import FrozenModel
from ..protocols.commands import GetEvents, GetFrame, GetJob
from ..protocols.errors import BandloomError, InputError, NoDaemonError
from ..protocols.frames import Frame, FrameHeader
from ..protocols.rpc import wire
from ..protocols.rpc.status import Event
from .channel import Heartbeat
from .connection import CHECK_S, RESTARTED, Connection
from .endpoint import Endpoint, LocalEndpoint

if TYPE_CHECKING:
    import numpy as np

RAW = "raw"
EVENT = "event"
PREVIEW = "preview"
# After this much silence a follower asks whether it has missed something.
QUIET_S = 0.25
REMOTE_SILENCE_S = 20.0
MOST_TOPICS = 1000
LONGEST_TOPIC = 255


@dataclass(frozen=True)
class Message:
    topic: str
    body: dict[str, Any]
    arrays: list["np.ndarray"]

    def frame(self) -> Frame:
        return Frame(FrameHeader.model_validate(self.body), self.arrays[0])


class Subscription:
    """Messages as they are published, for one thread. A slow reader loses some."""

    def __init__(self, connection: Connection, topics: Iterable[str]) -> None:
        self._connection, self._topics = connection, {topic.encode() for topic in topics}
        if len(self._topics) > MOST_TOPICS or any(len(topic) > LONGEST_TOPIC for topic in self._topics):
            raise InputError(f"A subscription takes {MOST_TOPICS} topics of {LONGEST_TOPIC} bytes at most.")
        endpoint, timeout = connection.endpoint, connection.timeout
        if not isinstance(endpoint, LocalEndpoint):
            timeout = min(timeout, REMOTE_SILENCE_S)
        self._heartbeat = Heartbeat(endpoint, connection.borrow, timeout, connection.greeted())
        self._run, self._lost = self._heartbeat.run, False
        try:
            self._socket = self._subscribe()
        except BaseException:
            connection.give_back(self._heartbeat.channel)
            raise

    def receive(self, timeout: float) -> Message | None:
        """The next message, or None if none comes in time.

        Raises `NoDaemonError` while the daemon is gone, and once when it has restarted; then it carries on.
        """
        deadline, wait = time.perf_counter() + timeout, 0.0
        while not self._socket.poll(math.ceil(1000 * wait)):
            self._check_daemon()
            if (wait := min(CHECK_S, deadline - time.perf_counter())) <= 0:
                return None
        self._heartbeat.heard()
        topic, *parts = self._socket.recv_multipart(copy=False)
        return Message(topic.bytes.decode(), *wire.decode(parts, wire.MAX_PART_BYTES))

    def close(self) -> None:
        self._socket.close()
        self._connection.give_back(self._heartbeat.channel)
        self._heartbeat.channel = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _subscribe(self) -> zmq.Socket:
        socket = self._connection.endpoint.connect(zmq.SUB, "stream")
        for topic in self._topics:
            socket.subscribe(topic)
        return socket

    def _check_daemon(self) -> None:
        try:
            self._heartbeat.check()
        except NoDaemonError:
            self._lost = True
            raise
        run = self._heartbeat.run
        if run is not None and (self._lost or run != self._run):
            stale, self._socket, self._lost = self._socket, self._subscribe(), False
            stale.close()
            if run != self._run:
                self._run = run
                raise NoDaemonError(RESTARTED)


class Publisher:
    """Hands messages to the stream, for one thread at a time. It never waits."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._socket = endpoint.connect(zmq.PUB, "inlet")

    def publish(self, topic: str, header: FrozenModel, arrays: wire.Arrays = ()) -> None:
        parts = wire.encode(header.model_dump(mode="json"), arrays)
        self._socket.send_multipart([topic.encode(), *parts], copy=False)

    def close(self) -> None:
        self._socket.close()


def follow(connection: Connection, scan: str, start: int = 0) -> Iterator[Frame]:
    """Every frame of a scan once and in order; whatever the stream lost is fetched from the store."""
    with Subscription(connection, [RAW, EVENT]) as subscription:
        wanted = start
        while True:
            job, _ = connection.exchange(GetJob(scan=scan))
            yield from _fetch(connection, scan, range(wanted, job.frames_written))
            wanted = max(wanted, job.frames_written)
            if not job.acquiring:
                return
            while frame := _next_frame(subscription):
                if frame.header.scan_id != job.id:
                    break
                if frame.header.number >= wanted:
                    yield from _fetch(connection, scan, range(wanted, frame.header.number))
                    yield frame
                    wanted = frame.header.number + 1


def follow_events(connection: Connection, since: int | None) -> Iterator[Event]:
    """Yields every event once and in order.

    The stream only wakes it; the events themselves are asked for, so that none is lost unnoticed.
    """
    run = connection.run()
    kept = connection.exchange(GetEvents(), run=run)[0].events

    def following(wanted: int) -> Iterator[Event]:
        with Subscription(connection, [EVENT]) as subscription:
            while True:
                for event in connection.exchange(GetEvents(since=wanted), run=run)[0].events:
                    if event.number != wanted:
                        raise BandloomError(
                            f"Events {wanted} to {event.number - 1} are no longer kept: read them sooner."
                        )
                    yield event
                    wanted += 1
                subscription.receive(QUIET_S)

    return following(first_event(kept, since))


def first_event(kept: Sequence[Event], since: int | None) -> int:
    """The number to follow from. One that the daemon has not reached is from before its restart."""
    oldest, coming = (kept[0].number, kept[-1].number + 1) if kept else (0, 0)
    if since is None:
        return coming
    return since if oldest <= since <= coming else oldest


def _next_frame(subscription: Subscription) -> Frame | None:
    with suppress(NoDaemonError):  # The next command finds the daemon again, or raises.
        if (message := subscription.receive(QUIET_S)) and message.topic == RAW:
            return message.frame()


def _fetch(connection: Connection, scan: str, numbers: range) -> Iterator[Frame]:
    for number in numbers:
        header, (pixels,) = connection.exchange(GetFrame(scan=scan, number=number))
        yield Frame(header, pixels)
