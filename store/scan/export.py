"""A cube that was computed rather than scanned, stored as a scan."""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from ...protocols.data.image import ImageDescription
from ...protocols.frames import Frame
from ...protocols.scan import FinishStatus, ScanDescription
from .writer import ScanWriter

NO_DATE = datetime(1970, 1, 1, tzinfo=UTC)


def write_scan(
    path: Path, image: ImageDescription, frames: Iterable[Frame], subject: str = "", anonymous: bool = False
) -> None:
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
