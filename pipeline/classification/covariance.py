"""Halves an image for unmixing, and gathers a push-broom image's covariance while it is being scanned."""

from collections.abc import Iterable

import cv2
import numpy as np

from ...protocols.base import FrozenModel
from ...protocols.data.cube import References
from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES, ImageDescription
from ...protocols.frames import Finding, Frame
from ..stage import Output, Stage

REACH = 2
_WEIGHTS = 0.5 ** (np.arange(-REACH, REACH + 1) ** 2)
GAUSSIAN = (_WEIGHTS / _WEIGHTS.sum()).astype(np.float32)
FINDING = "covariance"
MAX_BANDS = 2048
KEPT_AXES = 20
# All of a scan's findings travel in one message of at most 1 MB; these take about 170 kB.
KEPT_VALUES = 20_000
LEAST_COVERAGE = 0.8


class Downsample(Stage):
    """Smooths calibrated frames by a Gaussian of 2 px FWHM, and keeps every second row and column.

    Pixel x, y that it gives is centred on 2x, 2y; NaN spreads to its neighbours.
    A line comes once its neighbours have, and not at all if one of them is missing or unusable.
    """

    topic = "halved"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._recent: dict[int, np.ndarray] = {}

    def passes_on(self, image: ImageDescription) -> ImageDescription:
        bands, rows, columns = image.shape
        size = image.pixel_size_um and tuple(2 * each for each in image.pixel_size_um)
        return image.replace(shape=(bands, (rows + 1) // 2, (columns + 1) // 2), pixel_size_um=size)

    def push(self, frame: Frame) -> Iterable[Frame]:
        return {BAND_FRAMES: self._band, LINE_FRAMES: self._line}[self._image.frame_axes](frame)

    def _band(self, frame: Frame) -> list[Frame]:
        return [Frame(frame.header, np.ascontiguousarray(_smooth(frame.pixels, GAUSSIAN)[::2, ::2]))]

    def _line(self, frame: Frame) -> list[Frame]:
        index, last = frame.header.index, self._image.frame_count - 1
        self._recent = {line: kept for line, kept in self._recent.items() if line >= index - 2 * REACH}
        if frame.header.usable:
            self._recent[index] = np.ascontiguousarray(_smooth(frame.pixels, np.ones(1, np.float32))[:, ::2])
        halved = []
        for centre in range(max(index - REACH, 0), index + 1):
            lines = np.clip(np.arange(centre - REACH, centre + REACH + 1), 0, last).tolist()
            if centre % 2 == 0 and lines[-1] == index and all(line in self._recent for line in lines):
                pixels = np.zeros_like(self._recent[index])
                for weight, line in zip(GAUSSIAN.tolist(), lines, strict=True):
                    cv2.scaleAdd(self._recent[line], weight, pixels, pixels)
                halved.append(Frame(frame.header.model_copy(update={"index": centre // 2}), pixels))
        return halved


def _smooth(pixels: np.ndarray, down: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(pixels, cv2.CV_32F, GAUSSIAN, down, borderType=cv2.BORDER_REPLICATE)


class PrincipalAxes(FrozenModel):
    """The leading eigenvectors of a covariance, which is itself too large for a finding."""

    bands: tuple[int, ...]
    """Those that it covers."""
    pixels: int
    mean: list[float]
    total_variance: float
    variances: list[float]
    axes: list[list[float]]


def well_covered(values_in_band: np.ndarray) -> np.ndarray:
    """Picks the bands to use: those that have values in enough pixels.

    Keeping one that lacks many pixels would cost those pixels in all the others.
    """
    return np.flatnonzero((values_in_band > 0) & (values_in_band >= LEAST_COVERAGE * values_in_band.max()))


class Moments:
    """Mean and covariance of spectra that come in blocks of bands, pixels."""

    def __init__(self, bands: int) -> None:
        self.count = 0
        self._origin = np.zeros(bands, np.float32)
        self._sum = np.zeros(bands)
        self._products = np.zeros((bands, bands))

    def add(self, block: np.ndarray) -> None:
        if not block.size:
            return
        if not self.count:
            # Products about a point near the mean keep their precision in float32.
            self._origin = block.mean(axis=1)
        block = block - self._origin[:, None]
        self.count += block.shape[1]
        self._sum += block.sum(axis=1)
        self._products += block @ block.T

    def principal_axes(self, count: int, bands: Iterable[int] | None = None) -> PrincipalAxes:
        from scipy.linalg import eigh

        size, offset = len(self._sum), self._sum / self.count
        covariance = self._products / self.count - np.outer(offset, offset)
        variances, axes = eigh(covariance, subset_by_index=(max(size - count, 0), size - 1))
        return PrincipalAxes(
            bands=tuple(map(int, range(size) if bands is None else bands)),
            pixels=self.count,
            mean=(self._origin + offset).tolist(),
            total_variance=float(np.trace(covariance)),
            variances=variances[::-1].tolist(),
            axes=axes.T[::-1].round(6).tolist(),
        )


class Covariance(Stage):
    """Finds `covariance`, of the downsampled image, if that is a line scan. Passes its frames on."""

    topic = "gathered"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._active = not image.band_by_band and image.shape[0] <= MAX_BANDS
        self._halve = Downsample()
        self._halve.start(image, references)
        self._coverage = np.zeros(image.shape[0], int)
        self._bands = np.empty(0, int)
        self._moments = Moments(0)

    def push(self, frame: Frame) -> Iterable[Output]:
        yield frame
        for line in self._halve.push(frame) if self._active else ():
            finite = np.isfinite(line.pixels)
            self._coverage += np.count_nonzero(finite, axis=1)
            if not self._bands.size:
                self._bands = well_covered(self._coverage)
                self._moments = Moments(len(self._bands))
            whole = finite[self._bands].all(axis=0)
            self._moments.add(line.pixels[self._bands].compress(whole, axis=1))

    def finish(self) -> Iterable[Output]:
        # Where the first line misled about the usable bands, unmixing gathers its own covariance.
        if self._moments.count < 2 or not np.array_equal(self._bands, well_covered(self._coverage)):
            return ()
        axes = self._moments.principal_axes(min(KEPT_AXES, KEPT_VALUES // len(self._bands)), self._bands)
        return (Finding(acquisition=self._image.name, name=FINDING, value=axes.model_dump(mode="json")),)
