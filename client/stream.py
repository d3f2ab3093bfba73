"""The daemon's stream: subscribing to it, publishing on it, and following one scan without gaps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import zmq

from ..protocols import wire
from ..protocols.base import Frozen
from ..protocols.commands import GetEvents, GetFrame, GetJob
from ..protocols.frames import Frame, FrameHeader
from ..protocols.status import Event
from .connection import Connection
from .endpoint import Endpoint

if TYPE_CHECKING:
    import numpy as np

RAW = "raw"
EVENT = "event"
PREVIEW = "preview"
# After this much silence a follower asks whether it has missed something.
QUIET_S = 0.25


@dataclass(frozen=True)
class Message:
    topic: str
    body: dict[str, Any]
    arrays: list["np.ndarray"]

    def frame(self) -> Frame:
        return Frame(FrameHeader.model_validate(self.body), self.arrays[0])


class Subscription:
    """Messages as they are published, for one thread. A slow reader loses some."""

    def __init__(self, endpoint: Endpoint, topics: Iterable[str]) -> None:
        self._socket = endpoint.connect(zmq.SUB, "stream")
        for topic in topics:
            self._socket.subscribe(topic)

    def receive(self, timeout: float) -> Message | None:
        if not self._socket.poll(round(1000 * timeout)):
            return None
        topic, *parts = self._socket.recv_multipart(copy=False)
        return Message(topic.bytes.decode(), *wire.decode(parts, wire.MAX_PART_BYTES))

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Publisher:
    """Hands messages to the stream, for one thread at a time. It never waits."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._socket = endpoint.connect(zmq.PUB, "inlet")

    def publish(self, topic: str, header: Frozen, arrays: wire.Arrays = ()) -> None:
        parts = wire.encode(header.model_dump(mode="json"), arrays)
        self._socket.send_multipart([topic.encode(), *parts], copy=False)

    def close(self) -> None:
        self._socket.close()


def follow(connection: Connection, scan: str, start: int = 0) -> Iterator[Frame]:
    """Every frame of a scan once and in order; whatever the stream lost is fetched from the store."""
    with Subscription(connection.endpoint, [RAW, EVENT]) as subscription:
        wanted = start
        while True:
            job, _ = connection.exchange(GetJob(scan=scan))
            yield from _fetch(connection, scan, range(wanted, job.frames_stored))
            wanted = max(wanted, job.frames_stored)
            if not job.acquiring:
                return
            while (message := subscription.receive(QUIET_S)) and message.topic == RAW:
                frame = message.frame()
                if frame.header.scan_id != job.id:
                    break
                if frame.header.number >= wanted:
                    yield from _fetch(connection, scan, range(wanted, frame.header.number))
                    yield frame
                    wanted = frame.header.number + 1


def follow_events(connection: Connection, since: int | None) -> Iterator[Event]:
    """The stream only wakes it; the events themselves are asked for, so that none is lost."""
    if since is None:
        past = connection.exchange(GetEvents())[0].events
        since = past[-1].number + 1 if past else 0

    def following(wanted: int) -> Iterator[Event]:
        with Subscription(connection.endpoint, [EVENT]) as subscription:
            while True:
                for event in connection.exchange(GetEvents(since=wanted))[0].events:
                    yield event
                    wanted = event.number + 1
                subscription.receive(QUIET_S)

    return following(since)


def _fetch(connection: Connection, scan: str, numbers: range) -> Iterator[Frame]:
    for number in numbers:
        header, (pixels,) = connection.exchange(GetFrame(scan=scan, number=number))
        yield Frame(header, pixels)
