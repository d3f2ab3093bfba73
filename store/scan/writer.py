"""Writes a scan so that a crash costs at most the frame in progress."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ...protocols.data.image import ImageDescription
from ...protocols.errors import BandloomError, DamagedError
from ...protocols.frames import Frame, FrameHeader
from ...protocols.scan import FORMAT_VERSION, FinishStatus, ScanDescription
from ..files import make_folder, new_path, share
from . import layout
from .chunks import FrameArray
from .reader import ScanCube, StoredScan

NO_DATE = datetime(1970, 1, 1, tzinfo=UTC)


class ScanWriter(StoredScan):
    """The one writer of a scan. Opening an existing scan resumes after its last whole frame."""

    @classmethod
    def create(
        cls, path: Path, description: ScanDescription, populate: "Callable[[ScanWriter], None] | None" = None
    ) -> "ScanWriter":
        """Creates a scan. The folder appears whole, with whatever `populate` has put in it, or not at all."""
        with new_path(path) as draft:
            layout.write_description(draft, description.replace(format_version=FORMAT_VERSION))
            for image in description.images:
                for position in range(image.size_p):
                    FrameArray(draft / layout.image_group(image, position) / "0", image, create=True)
            (draft / layout.JOURNAL).touch()
            if populate:
                populate(cls(draft))
        return cls(path)

    def add(self, frame: Frame) -> Frame:
        """Stores a frame under the next number, and gives it back with its header as stored."""
        self.description.image(frame.header.acquisition).check_cube(frame.header.at)
        old = self.journal.current.get(frame.header.place)
        header = frame.header.replace(
            scan_id=self.description.id, number=len(self.journal.headers), supersedes=old and old.number
        )
        try:
            if old:
                self._set_aside(old)
            self.array(header.acquisition, header.p).write(header.index, frame.pixels, header.at)
            self.journal.append([header])
        except (OSError, ValueError) as error:
            cause = str(error).split(" [source locations")[0]
            raise BandloomError(
                f"{self.path}: frame {header.number} could not be stored; those before it are safe ({cause})."
            ) from error
        return Frame(header, frame.pixels)

    def end(self, ending: FinishStatus) -> None:
        self.journal.append([ending])

    def keep_reference(self, acquisition: str, reference: ScanCube, indices: Sequence[int]) -> None:
        """Keeps those frames of a reference, in that order, so the scan can be reprocessed anywhere."""
        source, image = reference.scan, reference.image
        kind = source.description.kind
        assert kind != "scan"
        kept_image = image.replace(white_reflectance=None)
        if bands := [band for band in map(image.band_of, indices) if band is not None]:
            kept_image = kept_image.select_bands(bands)
        path = self.reference_path(acquisition, kind)
        make_folder(path.parent)
        kept = ScanWriter.create(path, source.description.replace(images=(kept_image,)))
        headers = []
        for position, index in enumerate(indices):
            share(source.array(image.name).file(index), kept.array(image.name).file(position))
            header = source.journal.current[image.name, index]
            headers.append(header.model_copy(update={"number": position, "index": position}))
        kept.journal.append([*headers, FinishStatus(state="complete")])

    def _set_aside(self, header: FrameHeader) -> None:
        path = self.set_aside_path(header)
        if path.exists():
            return
        make_folder(path.parent)
        with new_path(path) as draft:
            array = FrameArray(draft, self.one_frame_image(header), create=True)
            # A damaged frame is one reason for a retake; it stays damaged under its old number.
            with suppress(DamagedError):
                array.write(0, self.frame(header.number).pixels)


def write_scan(
    path: Path, image: ImageDescription, frames: Iterable[Frame], subject: str = "", anonymous: bool = False
) -> None:
    """Stores a cube that was computed, not scanned."""

    def fill(writer: ScanWriter) -> None:
        for frame in frames:
            writer.add(frame)
        whole = len(writer.journal.current) == image.frame_count
        writer.end(
            FinishStatus(state="complete")
            if whole
            else FinishStatus(state="aborted", reason="Its source lacks frames.")
        )

    description = ScanDescription(
        id=uuid.uuid4().hex,
        subject=subject,
        started=NO_DATE if anonymous else datetime.now(UTC),
        images=(image,),
    )
    ScanWriter.create(path, description, fill)
