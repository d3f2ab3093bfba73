"""Holds a scan's pictures for the screen, thinned to fit in memory. Numbers come from the cube instead."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ..pipeline import register
from ..pipeline.quality import displacement_px
from ..pipeline.runner import PipelineRunner
from ..protocols.data.image import ImageDescription
from ..protocols.frames import Frame
from ..store.scan import StoredScan
from .reports.colour import ColourMix
from .scans import PREPARING, process_scan

MOST_VALUES = 100_000_000
MOST_PIXELS = 1_500_000


class Preview:
    """Every `step`th row and column of one image. One thread adds frames while others look."""

    def __init__(self, image: ImageDescription, step: int) -> None:
        self.image, self.step = image, step
        bands, rows, columns = image.shape
        shape = bands, math.ceil(rows / step), math.ceil(columns / step)
        # Memory is taken only as bands are written.
        self._values = np.zeros(shape, np.float32)
        if not image.band_by_band:
            self._values.fill(np.nan)
        self.colour = ColourMix(image, step)
        self.usable: dict[int, bool] = {}
        """For each frame that has come, in that order."""
        self.motion_px: dict[int, float] = {}

    def add(self, frame: Frame) -> None:
        header, step = frame.header, self.step
        bands, rows = self.image.extent(header.index)
        if header.usable and rows.start % step == 0:
            block = self.image.block(frame.pixels)[:, ::step, ::step]
            self._values[bands, rows.start // step : rows.start // step + block.shape[1]] = block
        self.colour.add(frame)
        if header.transform and not self.image.in_register:
            self.motion_px[header.index] = displacement_px(header, self.image)
        self.usable[header.index] = header.usable

    def has_band(self, index: int) -> bool:
        return not self.image.band_by_band or self.usable.get(index, False)

    def band(self, index: int) -> np.ndarray:
        """Gives a band, with NaN wherever there is no true value."""
        return self._values[index] if self.has_band(index) else np.full(self._values.shape[1:], np.nan, "f4")

    def brightest_band(self) -> int:
        step = 1 + min(self._values.shape[1:]) // 16
        return int(np.nansum(self._values[:, ::step, ::step], axis=(1, 2)).argmax())


def empty_previews(scan: StoredScan) -> dict[str, Preview]:
    """Makes an empty preview, by name, for each of a scan's images and for their join."""
    description = scan.description
    images = [image.calibrated() for image in (*description.images, description.joined) if image]
    excess = max(
        sum(math.prod(image.shape) for image in images) / MOST_VALUES,
        max(math.prod(image.shape[1:]) for image in images) / MOST_PIXELS,
    )
    return {image.name: Preview(image, math.ceil(math.sqrt(excess))) for image in images}


def prepared_frames(scan: StoredScan, arriving: Iterable[Frame] | None = None) -> Iterator[Frame]:
    """Yields frames calibrated and registered: those stored or, for a running scan, those `arriving`."""
    if arriving is None:
        outputs = process_scan(scan, stages=PREPARING)
    else:
        processor = PipelineRunner(None, PREPARING)
        outputs = processor.run(scan.description, arriving, lambda name: scan.cube(name).references)
    return (
        output for topic, output in outputs if topic == register.Register.topic and isinstance(output, Frame)
    )
