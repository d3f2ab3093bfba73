"""The stream: passes on what acquisition and stage hosts publish, and adds the daemon's events."""

import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

import zmq

from ...client.stream import EVENT
from ...protocols.base import FrozenModel
from ...protocols.rpc import wire
from ...protocols.rpc.status import Event
from .authenticator import Authenticator

KEPT_EVENTS = 1000
LARGEST_SUBSCRIPTION = 1024


class Broadcast:
    def __init__(self, authenticator: Authenticator) -> None:
        inlet = authenticator.listen("inlet", zmq.XSUB, wire.MAX_PART_BYTES)
        inlet.bind("inproc://inlet")
        try:
            stream = authenticator.listen("stream", zmq.XPUB, LARGEST_SUBSCRIPTION)
        except BaseException:
            inlet.close()
            raise
        self._own = authenticator.context.socket(zmq.PUB)
        self._own.linger = 0
        self._own.sndhwm = 64
        self._own.connect("inproc://inlet")
        self._lock = threading.RLock()
        self._events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        control = authenticator.context.socket(zmq.PAIR)
        control.bind("inproc://control")
        self._control = authenticator.context.socket(zmq.PAIR)
        self._control.linger = control.linger = 0
        self._control.rcvhwm = 0  # Some releases of libzmq answer, and nobody reads that.
        self._control.connect("inproc://control")
        authenticator.on_key_removed = self._drop_keys
        threading.Thread(
            target=_forward, args=(authenticator, inlet, stream, control), name="stream", daemon=True
        ).start()

    def publish(self, topic: str, header: FrozenModel, arrays: wire.Arrays = ()) -> None:
        parts = wire.encode(header.model_dump(mode="json"), arrays)
        with self._lock:
            if not self._own.closed:
                self._own.send_multipart([topic.encode(), *parts], copy=False)

    def event(self, kind: Any, **details: Any) -> None:
        with self._lock:
            number = self._events[-1].number + 1 if self._events else 0
            self._events.append(Event(number=number, time=time.time(), kind=kind, **details))
            self.publish(EVENT, self._events[-1])

    def events(self, since: int) -> tuple[Event, ...]:
        with self._lock:
            return tuple(event for event in self._events if event.number >= since)

    def close(self) -> None:
        with self._lock:
            self._own.close()
            self._control.close()

    def _drop_keys(self) -> None:
        with self._lock:
            if not self._control.closed:
                self._control.send(b"TERMINATE")


def _forward(
    authenticator: Authenticator, inlet: zmq.Socket, stream: zmq.Socket, control: zmq.Socket
) -> None:
    with inlet, stream, control, suppress(zmq.ContextTerminated):
        while True:
            zmq.proxy_steerable(inlet, stream, None, control)  # pyright: ignore[reportArgumentType]
            authenticator.readmit("stream", stream)
            authenticator.readmit("inlet", inlet)
