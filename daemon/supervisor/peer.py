"""Limits the rate of requests, and holds their answers. A client that does not read holds up only itself."""

import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import zmq

from ...protocols.errors import BusyError, TooFastError

MOST_WAITING = 256
MOST_UNREAD = 10_000
READS_AT_ONCE = 4
ENVELOPE_PARTS, ENVELOPE_PART_BYTES = 32, 255
REQUESTS_A_SECOND = 1000
MOST_SENDERS = 1024


def split_envelope(parts: Sequence[zmq.Frame]) -> tuple[list[bytes], Sequence[zmq.Frame]]:
    """Parts up to the first empty one, which REQ sockets and brokers add and want back, and the request."""
    for index, part in enumerate(parts[:-1][: ENVELOPE_PARTS + 1]):
        if not len(part):
            return [each.bytes for each in parts[: index + 1]], parts[index + 1 :]
        if len(part) > ENVELOPE_PART_BYTES or b'"command"' in part.bytes:
            break  # The request itself: an empty part after it is an empty array.
    return [], parts


class Peer:
    """Holds one connection's answers, and its reads until there is room for their answers."""

    def __init__(self, identity: bytes) -> None:
        self.identity = identity
        self.reads: deque[Callable[[], None]] = deque()
        self.running: Counter[bool] = Counter()
        """Commands under way, by whether they write."""
        self.unsent: deque[list[Any]] = deque()
        self.blocked = False
        self.ignored = 0
        self.last_envelope: list[bytes] = []

    @property
    def idle(self) -> bool:
        return not (self.reads or self.unsent or self.ignored or self.running.total())

    def admit(self, will_wait: bool) -> None:
        if len(self.unsent) >= MOST_UNREAD:
            raise BusyError(f"{MOST_UNREAD} answers are unread.")
        if will_wait and len(self.reads) + self.running.total() >= MOST_WAITING:
            raise BusyError(f"{MOST_WAITING} commands are waiting already: try again.")

    def next_read(self) -> Callable[[], None] | None:
        if self.reads and not self.unsent and self.running[False] < READS_AT_ONCE:
            return self.reads.popleft()

    def answer(self, envelope: list[bytes], reply: list[Any]) -> None:
        # Only aborts, which are never refused, can get this far past the limit.
        self._queue(envelope, reply, MOST_UNREAD + 2 * MOST_WAITING)

    def refuse(self, envelope: list[bytes], reply: list[Any]) -> None:
        self._queue(envelope, reply, MOST_UNREAD)

    def flush(self, router: zmq.Socket) -> None:
        """Sends what there is room for, and forgets all that was owed to a peer that has gone."""
        try:
            while self.unsent:
                router.send_multipart([self.identity, *self.unsent[0]], zmq.NOBLOCK, copy=False)
                self.unsent.popleft()
        except zmq.Again:
            pass
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            self.unsent.clear()
            self.reads.clear()
            self.ignored = 0
        self.blocked = bool(self.unsent)

    def _queue(self, envelope: list[bytes], reply: list[Any], limit: int) -> None:
        if len(self.unsent) < limit:
            self.unsent.append([*envelope, *reply])
        else:
            self.ignored, self.last_envelope = self.ignored + 1, envelope


class RateLimit:
    """Limits a sender's rate; it may use up one second's requests at once."""

    def __init__(self) -> None:
        self._rested_at: OrderedDict[Hashable, float] = OrderedDict()

    def admit(self, sender: Hashable) -> None:
        now = time.perf_counter()
        rested_at = max(self._rested_at.get(sender, now), now)
        if rested_at > now + 1:
            raise TooFastError(f"More than {REQUESTS_A_SECOND} requests a second: wait, and send it again.")
        self._rested_at[sender] = rested_at + 1 / REQUESTS_A_SECOND
        self._rested_at.move_to_end(sender)
        if len(self._rested_at) > MOST_SENDERS:
            self._rested_at.popitem(last=False)
