"""Gathers the covariance of a push-broom image's bands while it is being scanned."""

from collections.abc import Iterable

import numpy as np

from ...protocols.base import FrozenModel
from ...protocols.data.cube import References
from ...protocols.data.image import ImageDescription
from ...protocols.frames import Finding, Frame
from ..stage import Output, Stage
from .downsample import Downsample

FINDING = "covariance"
MAX_BANDS = 2048
KEPT_AXES = 20
# All of a scan's findings travel in one message of at most 1 MB; these take about 170 kB.
KEPT_VALUES = 20_000
LEAST_COVERAGE = 0.8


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
    """The bands to use. Keeping one that lacks many pixels would cost those pixels in all the others."""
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
    """Passes its frames on. Finds `covariance`, of the halved image, if that is swept by lines."""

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
