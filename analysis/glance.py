"""A scan's calibrated, registered images, thinned to fit in memory: for looking at, not for results."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ..pipeline import calibrate, register
from ..pipeline.quality import displacement_px
from ..pipeline.runner import PipelineRunner
from ..protocols.data.image import ImageDescription
from ..protocols.frames import Frame
from ..store.labels import LabelRegion
from ..store.scan import StoredScan
from .reports.colour import ColourMix
from .scans import PREPARING, process_scan

MOST_VALUES = 100_000_000
MOST_PIXELS = 1_500_000


class Glance:
    """Every `step`th row and column of one image. One thread adds frames while others look."""

    def __init__(self, image: ImageDescription, step: int) -> None:
        self.image, self.step = image, step
        bands, rows, columns = image.shape
        shape = bands, math.ceil(rows / step), math.ceil(columns / step)
        # Memory is taken only as bands are written.
        self._values = np.zeros(shape, np.float32)
        if image.sweep == "lines":
            self._values.fill(np.nan)
        self.colour = ColourMix(image, step)
        self.usable: dict[int, bool] = {}
        """For each frame that has come, in that order."""
        self.motion_px: dict[int, float] = {}

    def add(self, frame: Frame) -> None:
        header, step = frame.header, self.step
        if header.usable and self.image.sweep == "bands":
            self._values[header.index] = frame.pixels[::step, ::step]
        elif header.usable and header.index % step == 0:
            self._values[:, header.index // step] = frame.pixels[:, ::step]
        self.colour.add(frame)
        if header.transform and not self.image.in_register:
            self.motion_px[header.index] = displacement_px(header, self.image)
        self.usable[header.index] = header.usable

    def has_band(self, index: int) -> bool:
        return self.image.sweep == "lines" or self.usable.get(index, False)

    def band(self, index: int) -> np.ndarray:
        """NaN wherever there is no true value."""
        return self._values[index] if self.has_band(index) else np.full(self._values.shape[1:], np.nan, "f4")

    def brightest_band(self) -> int:
        step = 1 + min(self._values.shape[1:]) // 16
        return int(np.nansum(self._values[:, ::step, ::step], axis=(1, 2)).argmax())

    def spread(self, region: LabelRegion) -> tuple[np.ndarray, np.ndarray]:
        """For each band, the mean and the standard deviation of a region's true values, or NaN."""
        rows, columns = np.nonzero(region.mask(self.image.shape[1:])[:: self.step, :: self.step])
        mean, deviation = np.full((2, self.image.shape[0]), np.nan)
        for index in filter(self.has_band, range(len(mean))):
            values = self._values[index, rows, columns]
            if (values := values[np.isfinite(values)]).size:
                mean[index], deviation[index] = values.mean(dtype=float), values.std(dtype=float)
        return mean, deviation


def empty_glances(scan: StoredScan) -> dict[str, Glance]:
    """By name, for each of its images and for their join."""
    description = scan.description
    images = [image.calibrated() for image in (*description.images, description.joined) if image]
    excess = max(
        sum(math.prod(image.shape) for image in images) / MOST_VALUES,
        max(math.prod(image.shape[1:]) for image in images) / MOST_PIXELS,
    )
    return {image.name: Glance(image, math.ceil(math.sqrt(excess))) for image in images}


def prepared_frames(scan: StoredScan, arriving: Iterable[Frame] | None = None) -> Iterator[Frame]:
    """Calibrated and registered: the stored frames or, for a scan that is running, those `arriving`."""
    if arriving is None:
        outputs = process_scan(scan, stages=PREPARING)
    else:
        processor = PipelineRunner(None, PREPARING)
        outputs = processor.run(scan.description, arriving, lambda name: scan.cube(name).references)
    return (
        output for topic, output in outputs if topic == register.Register.topic and isinstance(output, Frame)
    )


def warm_up() -> None:
    calibrate.warm_up()
    register.warm_up()
