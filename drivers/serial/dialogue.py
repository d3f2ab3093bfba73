"""Questions and answers with a device whose replies carry no id and no echo."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ...protocols.errors import DeviceError
from .link import Link


class Question(NamedTuple):
    request: bytes
    reply: re.Pattern[bytes]
    """Matches the whole reply, less its ending. No reply matches two different patterns."""


class Dialogue:
    """Exchanges commands and replies over a link, never taking a reply for another command's.

    A line keeps its order, so a reply of another shape fences off all that came before it. Two questions of
    one shape therefore get one of the `fences` between them, and after a failure both fences are asked.
    `verify` then checks that the same device is still there.
    """

    def __init__(
        self,
        link: Link,
        ending: bytes,
        fences: tuple[Question, Question],
        verify: Callable[[], None] = lambda: None,
        refusal: re.Pattern[bytes] | None = None,
    ) -> None:
        self._link = link
        self._ending = re.compile(re.escape(ending))
        self._fences = fences
        self._verify = verify
        self._refusal = refusal
        self._last: re.Pattern[bytes] | None = None

    def ask(self, question: Question, seconds: float | None = None) -> re.Match[bytes]:
        if self._last is None:
            self.synchronise()
        if question.reply == self._last:
            self._exchange(next(fence for fence in self._fences if fence.reply != self._last))
        return self._exchange(question, seconds, self._refusal)

    def tell(self, request: bytes) -> None:
        """Sends a command that has no reply."""
        if self._last is None:
            self.synchronise()
        last, self._last = self._last, None
        self._link.send(request, flush=False)
        self._last = last

    def synchronise(self) -> None:
        first, second = self._fences
        try:
            # This one may fail: it ends whatever half command the device holds.
            self._link.send(first.request)
            self._link.drain()
            self._exchange(second)
            self._exchange(first)
            self._link.drain()  # Those may have been the replies to an earlier try.
            self._exchange(second)
            self._verify()
        except BaseException:
            self._last = None
            raise

    def _exchange(
        self, question: Question, seconds: float | None = None, refusal: re.Pattern[bytes] | None = None
    ) -> re.Match[bytes]:
        self._last = None
        # Unflushed, since the rest of a reply that was cut in two could pass for another.
        self._link.send(question.request, flush=False)
        replies = self._link.frames(self._ending, seconds)
        while not (match := question.reply.fullmatch(reply := next(replies))):
            if refusal and refusal.search(reply):
                raise DeviceError(
                    f"it refuses {question.request.decode().strip()} "
                    f"({reply.decode('latin-1')}). Check that this model has that setting.",
                    self._link.name,
                )
        self._last = question.reply
        return match
