"""Reads chosen frames of any source, or some rows of them, as they are stored."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from ..protocols.data.cube import FrameSource, KeptReferences, References
from ..protocols.frames import Frame
from ..store.cubes import stored_scan
from ..store.formats.cube import ForeignCube
from ..store.formats.referenced import ReferencedCube

if TYPE_CHECKING:
    from ..store.scan import ScanCube


class StoredFrames:
    def __init__(self, source: FrameSource) -> None:
        self.source, self.image, self.scan = source, source.image, stored_scan(source)
        self.all_rows = slice(0, self.image.frame_shape[0])

    def taken(self) -> dict[int, tuple[int, bool]]:
        """Gives, by index, the number of each frame that exists now, and whether it is spoilt."""
        if self.scan is None:
            return {index: (index, False) for index in range(self.image.frame_count)}
        self.scan.journal.refresh()
        spoilt, headers = self.scan.journal.spoilt, cast("ScanCube", self.source).headers
        return {each.index: (each.number, each.place in spoilt) for each in headers}

    def frames(self) -> Iterator[Frame]:
        return self.source.frames()

    def read(self, indices: Sequence[int], rows: slice) -> Iterator[Frame]:
        """Reads `rows` of the frames that exist among the rising `indices`.

        A scan's spoilt frames are marked unusable.
        """
        source = self.source
        if self.scan:
            taken, window = self.taken(), self._window(rows)
            for number, spoilt in (taken[index] for index in indices if index in taken):
                frame = self.scan.frame(number, window)
                yield Frame(frame.header.replace(usable=False), frame.pixels) if spoilt else frame
        elif isinstance(source, ForeignCube) and rows != self.all_rows:
            yield from (source.frame(index, rows) for index in indices)
        elif isinstance(source, ForeignCube | ReferencedCube) and len(indices) < self.image.frame_count:
            yield from (cropped(source.frame(index), rows) for index in indices)
        elif wanted := set(indices):
            yield from (cropped(frame, rows) for frame in source.frames() if frame.header.index in wanted)

    def calibrates_by_rows(self) -> bool:
        """Whether some rows can be calibrated without the rest of the frame.

        A flat field is relative to the whole view, and an unknown clipping level is found from it.
        """
        image = self.image
        if image.prepared or not self.scan:
            return image.prepared
        return bool(image.band_by_band and image.mode and "flat" not in self.scan.reference_kinds(image.name))

    def references(self, rows: slice) -> References | None:
        if not (self.scan and self.source.references and (window := self._window(rows))):
            return self.source.references
        fetch = partial(self.scan.reference_frame, self.image.name, window=window)
        return KeptReferences(self.image, self.scan.reference_kinds(self.image.name), fetch)

    def _window(self, rows: slice) -> tuple[slice, slice] | None:
        return (rows, slice(None)) if rows != self.all_rows else None


def cropped(frame: Frame, rows: slice, top: int = 0) -> Frame:
    """Cuts `rows` of the whole frame from pixels that begin at its row `top`."""
    return Frame(frame.header, frame.pixels[rows.start - top : rows.stop - top])
