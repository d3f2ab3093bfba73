"""A device that says just what a real one was recorded saying."""

from collections import deque
from collections.abc import Iterable, Sequence

from .base import Firmware


class Recorded(Firmware):
    """`traffic` is pairs of `sent` or `received`, as the host saw it, and the bytes as Latin-1 text.

    It falls silent at the first byte that differs, and `difference` tells what it was.
    """

    def __init__(self, traffic: Iterable[Sequence[str]]) -> None:
        super().__init__()
        self._script = deque((direction, text.encode("latin-1")) for direction, text in traffic)

    @property
    def difference(self) -> str | None:
        """None once every recorded byte, and no other, has been sent."""
        with self.lock:
            if not (self._script or self._typed):
                return None
            return f"sent {bytes(self._typed)!r}, recorded {self._script[0][1] if self._script else b''!r}"

    def receive(self, byte: int) -> None:
        self._typed.append(byte)
        if self._script and self._typed == self._script[0][1]:
            self._typed.clear()
            self._script.popleft()
            while self._script and self._script[0][0] == "received":
                self.line.send(self._script.popleft()[1])
