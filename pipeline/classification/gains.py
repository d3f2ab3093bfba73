"""Takes changes of light out of an image's features, and leaves unclassified what cannot be corrected."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ...protocols.models.hyperparameters import NOVELTY_COMPONENTS
from .bands import Band
from .illumination import USUAL_GAIN_ERROR, TissueVariation, local_changes, median_filtered, shared_change
from .inference import Arrays, familiar
from .projection import Projection

# For classifiers that are not fitted to bear the usual error.
SLIGHT_GAIN_ERROR = 0.008
SAMPLE_PIXELS, SAMPLE_VALUES = 256, 400_000
# Light is measured in cells of 2x2 sampled pixels.
LIGHT_PIXELS, LEAST_CELLS_ACROSS = 4000, 4
# With less of the view familiar, the light may be why, and all of it is measured.
LEAST_FAMILIAR = 0.2


class LightReport(NamedTuple):
    """What was found of the light in one image. Changes are the largest, in the logarithm."""

    shared: float = 0.0
    local: float = 0.0
    unexplained: float = 0.0
    """The share of the view."""
    uneven: bool = False
    """Whether the whole image was refused."""


class Correction(NamedTuple):
    """Spectra before and after, as bands, rows and columns of cells; and what takes cells to pixels."""

    wrong: np.ndarray
    right: np.ndarray
    spread: Callable[[np.ndarray], np.ndarray]


class GainCheckedProjection(Projection):
    """Keeps a sample of the spectra, in which it measures the light once all bands are in."""

    def __init__(self, arrays: Arrays, planes: np.ndarray, bearable: float = USUAL_GAIN_ERROR) -> None:
        """Prepares the projection and its sample.

        `bearable` is the flicker of every band that the classifier can stand.
        """
        super().__init__(arrays["projection"], arrays["mean_spectrum"], planes)
        self._arrays, self._bearable = arrays, bearable
        self._grid = _sample_grid(planes.shape[1:], min(LIGHT_PIXELS, SAMPLE_VALUES // len(self._mean)))
        self._sample = np.zeros((len(self._mean), *planes[0][self._grid].shape), np.float32)
        self._order: list[int] = []
        self.light = LightReport()
        self.corrections: list[Correction] = []
        """Like `light`, known after `planes`."""

    def add(self, band: Band) -> None:
        super().add(band)
        if band.position < len(self._sample):
            self._order.append(band.position)
            np.subtract(band.values[self._grid], self._mean_of(band), out=self._sample[band.position])

    def planes(self) -> np.ndarray:
        """Gives the planes, after measuring the light. To be called once."""
        planes, order = super().planes(), self._order
        if "usual_variation" not in self._arrays or len(order) < len(self._mean):
            return planes
        tissue = TissueVariation.of(self._arrays, self._weights[NOVELTY_COMPONENTS:], order)
        known = familiar(planes[:, *self._grid], self._arrays)
        recognised = known.mean() >= LEAST_FAMILIAR
        spectra = self._sample[:, known] if recognised else self._sample.reshape(len(order), -1)
        spectra = spectra[:, :: max(1, spectra.shape[1] // SAMPLE_PIXELS) | 1]
        median = _typical_spectrum(np.nan_to_num(spectra[order]), tissue)
        change = shared_change(median, tissue, self._bearable)
        if change is None and not recognised and known.any():
            # Most of the view is something else, such as a drape: the light is judged on the tissue alone.
            median = _typical_spectrum(self._sample[:, known][order], tissue)
            change = shared_change(median, tissue, self._bearable)
        if change is None:
            planes[-1] = np.nan
            self.light = LightReport(uneven=bool(known.any()))
            return planes
        back, cells = np.argsort(order), _cells(self._sample)
        if change.any():
            cells = self._correct(planes, cells, change[back, None, None])
            known = familiar(planes[:, *self._grid], self._arrays)
            self.light = LightReport(shared=_largest(change))
        if min(cells.shape[1:]) >= LEAST_CELLS_ACROSS and known.any():
            departures = cells[order] - (median - change)[:, None, None]
            changes, unexplained = local_changes(departures, _cells(known[None])[0] == 1, tissue)
            if changes is not None:
                self._correct(planes, cells, changes[back])
                self.light = self.light._replace(local=_largest(changes[:, ~unexplained]))
            if unexplained.any():
                planes[-1][self._spread(unexplained) > 0.25] = np.nan
                self.light = self.light._replace(unexplained=float(unexplained.mean()))
        return planes

    def _correct(self, planes: np.ndarray, cells: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Gives the cells without the changes."""
        corrected, leading = cells - changes, planes[:NOVELTY_COMPONENTS]
        planes[-1] -= np.einsum("i...,i...->...", leading, leading)
        for plane, shift in zip(planes[:-1], np.tensordot(self._weights, changes, 1), strict=True):
            plane -= self._spread(shift)
        # A pixel's own spectrum is gone, so what the leading components miss changes as in its cell.
        missed = median_filtered((self._missed(corrected) - self._missed(cells))[None])[0]
        planes[-1] += np.einsum("i...,i...->...", leading, leading) + self._spread(missed)
        mean = self._mean[:, None, None]
        self.corrections.append(Correction(cells + mean, corrected + mean, self._spread))
        return corrected

    def _missed(self, cells: np.ndarray) -> np.ndarray:
        leading = np.tensordot(self._weights[:NOVELTY_COMPONENTS], cells, 1)
        return np.square(cells).sum(axis=0) - np.square(leading).sum(axis=0)

    def _spread(self, cells: np.ndarray) -> np.ndarray:
        """Interpolates a value for each cell to every pixel."""
        if cells.size == 1:
            return cells.astype(np.float32)
        (top, _, step), (left, _, _) = ((each.start, each.stop, each.step) for each in self._grid)
        to_cells = np.array([[1, 0, -left - step / 2], [0, 1, -top - step / 2]]) / (2 * step)
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, self._planes.shape[:0:-1]
        return cv2.warpAffine(cells.astype(np.float32), to_cells, size, None, flags, cv2.BORDER_REPLICATE)


def typical(features: np.ndarray, valid: np.ndarray, arrays: Arrays) -> bool:
    """Whether the image as a whole lies among training's classes, along the axes that tell them apart."""
    grid = _sample_grid(valid.shape, SAMPLE_PIXELS)
    sample = features[:, *grid][:, valid[grid]]
    if not sample.size:
        return True
    medians, (low, high) = np.median(arrays["median_axes"] @ sample, axis=1), arrays["median_limits"].T
    return bool(((low <= medians) & (medians <= high)).all())


def _typical_spectrum(spectra: np.ndarray, tissue: TissueVariation) -> np.ndarray:
    """Gives the median spectrum, taken along each of the tissue's components.

    Band by band, it would mix unlike pixels.
    """
    scores = tissue.components @ spectra
    rest = np.median(spectra - tissue.components.T @ scores, axis=1)
    return (tissue.components.T @ np.median(scores, axis=1) + rest).astype(np.float32)


def _cells(sample: np.ndarray) -> np.ndarray:
    """The means of 2x2 pixels."""
    _, rows, columns = sample.shape
    even = np.pad(sample.astype(np.float32), ((0, 0), (0, rows % 2), (0, columns % 2)), mode="edge")
    pairs = even[:, ::2] + even[:, 1::2]
    return np.nan_to_num((pairs[:, :, ::2] + pairs[:, :, 1::2]) / 4, copy=False, posinf=0, neginf=0)


def _largest(changes: np.ndarray) -> float:
    return float(changes.flat[np.abs(changes).argmax()]) if changes.size else 0.0


def _sample_grid(shape: tuple[int, ...], pixels: int) -> tuple[slice, ...]:
    step = max(1, math.isqrt(math.prod(shape) // max(1, pixels)))
    return tuple(slice(min(step, size) // 2, None, step) for size in shape)
