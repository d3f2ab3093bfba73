"""Limits how fast requests may come."""

import time
from collections import OrderedDict
from collections.abc import Hashable

from ...protocols.errors import TooFastError

REQUESTS_A_SECOND = 1000
MOST_SENDERS = 1024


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
