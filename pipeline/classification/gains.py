"""Guards against errors of gain, which move a band's logarithm by the same amount in every pixel."""

import math

import numpy as np

from ...protocols.models.hyperparameters import NOVELTY_COMPONENTS
from .bands import Band
from .inference import Arrays, familiar
from .projection import Projection

# The error of gain that any band may have: lamp flicker, or a slightly stale white.
USUAL_GAIN_ERROR = 0.02
# For classifiers that are not fitted to bear that.
SLIGHT_GAIN_ERROR = 0.008
# A band is off if it lies this far from what the others predict, and this many times their flicker.
LEAST_ERROR, DEVIATIONS = 0.05, 4
MEDIAN_TO_DEVIATION = 1.4826
MOST_BANDS_OFF = 0.2
SAMPLE_PIXELS = 256


class GainCheckedProjection(Projection):
    """Takes the error of the few bands that are off out of the features. With more, no pixel is familiar."""

    def __init__(self, arrays: Arrays, planes: np.ndarray, bearable: float = USUAL_GAIN_ERROR) -> None:
        """`bearable` is the flicker of every band that the classifier can stand."""
        super().__init__(arrays["projection"], arrays["mean_spectrum"], planes)
        self._arrays, self._bearable, self._grid = arrays, bearable, _sample_grid(planes.shape[1:])
        self._sample = np.zeros((len(self._mean), *planes[0][self._grid].shape), np.float32)
        self.mended: tuple[np.ndarray, np.ndarray] | None = None
        """After `planes`, if bands are off: some pixels' spectra as rows, with their errors and without."""

    def add(self, band: Band) -> None:
        super().add(band)
        if band.position < len(self._sample):
            np.subtract(band.values[self._grid], self._mean_of(band), out=self._sample[band.position])

    def planes(self) -> np.ndarray:
        """To be called once."""
        planes = super().planes()
        known = familiar(planes[:, *self._grid], self._arrays)
        if not known.any() or "usual_variation" not in self._arrays:
            return planes
        errors = _gain_errors(self._sample[:, known], self._arrays["usual_variation"], self._bearable)
        if errors is None:
            planes[-1] = np.nan
        elif errors.any():
            planes[NOVELTY_COMPONENTS:-1] -= (self._weights[NOVELTY_COMPONENTS:] @ errors)[:, None, None]
            spectra = self._sample[:, known].T + self._mean
            self.mended = spectra, spectra - errors
        return planes


def typical(features: np.ndarray, valid: np.ndarray, arrays: Arrays) -> bool:
    """Whether the image as a whole lies among training's classes, along the axes that tell them apart."""
    grid = _sample_grid(valid.shape)
    sample = features[:, *grid][:, valid[grid]]
    if not sample.size:
        return True
    medians, (low, high) = np.median(arrays["median_axes"] @ sample, axis=1), arrays["median_limits"].T
    return bool(((low <= medians) & (medians <= high)).all())


def _gain_errors(spectra: np.ndarray, variation: np.ndarray, bearable: float) -> np.ndarray | None:
    """Each band's error, 0 for most; None if too many are off. `spectra` are columns, less the mean."""
    # The inverse covariance of spectra, in units of the usual error, is `1 - variation.T @ variation`.
    unexplained = np.median(spectra - variation.T @ (variation @ spectra), axis=1).astype(float)
    precisions = 1 - np.square(variation, dtype=float).sum(axis=0)
    scales = 1 / np.sqrt(np.maximum(precisions, 1e-6))
    errors, left = np.zeros(len(spectra), np.float32), unexplained
    off: list[int] = []
    while True:
        surprise = np.abs(left) * scales
        flicker = MEDIAN_TO_DEVIATION * np.median(surprise)
        if surprise.max() <= max(LEAST_ERROR, DEVIATIONS * flicker):
            # Few bands measure it only roughly.
            return errors if flicker <= bearable * (1 + 6 / math.sqrt(len(spectra))) else None
        if len(off) >= max(1, MOST_BANDS_OFF * len(spectra)):
            return None
        off.append(int(surprise.argmax()))
        columns = -(variation.T @ variation[:, off]).astype(float)
        columns[off, range(len(off))] += 1
        errors[off] = np.linalg.lstsq(columns[off], unexplained[off])[0]
        left = unexplained - columns @ errors[off]


def _sample_grid(shape: tuple[int, ...]) -> tuple[slice, ...]:
    step = max(1, math.isqrt(math.prod(shape) // SAMPLE_PIXELS))
    return tuple(slice(min(step, size) // 2, None, step) for size in shape)
