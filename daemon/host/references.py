"""A scan's references, fetched from the daemon a band at a time."""

from functools import cached_property

from ...client import Client
from ...protocols.commands import GetReferenceFrame
from ...protocols.cube import Dark
from ...protocols.frames import Frame
from ...protocols.image import ImageDescription
from ...protocols.scan import ReferenceKind


class FetchedReferences:
    def __init__(
        self, client: Client, scan: str, image: ImageDescription, kinds: tuple[ReferenceKind, ...]
    ) -> None:
        self._client, self._scan, self._image, self._kinds = client, scan, image, kinds

    def dark(self, index: int) -> Dark | None:
        return self._dark if "dark" in self._kinds else None

    def white(self, index: int) -> Frame | None:
        if "white" not in self._kinds:
            return None
        return self._fetch("white", index) if self._image.sweep == "bands" else self._white_line

    @cached_property
    def _dark(self) -> Dark:
        return Dark(offset=self._fetch("dark", 0).pixels, rate=self._fetch("dark", 1).pixels)

    @cached_property
    def _white_line(self) -> Frame:
        return self._fetch("white", 0)

    def _fetch(self, kind: ReferenceKind, index: int) -> Frame:
        command = GetReferenceFrame(scan=self._scan, acquisition=self._image.name, kind=kind, index=index)
        header, (pixels,) = self._client.connection.exchange(command)
        return Frame(header, pixels)
