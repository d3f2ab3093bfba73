"""Averages the spectra of regions, a frame at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..protocols.data.image import ImageDescription
from ..protocols.frames import Frame

Window = tuple[slice, slice]


class RegionSpectra(NamedTuple):
    """Regions' spectra, as arrays of regions and bands. NaN in a band that much of a region lacks."""

    means: np.ndarray
    deviations: np.ndarray
    pixels: np.ndarray
    """For each region, how many pixels were averaged."""


def region_statistics(
    image: ImageDescription,
    frames: Callable[[], Iterable[Frame]],
    regions: Sequence[tuple[Window, np.ndarray]],
    top: int = 0,
) -> RegionSpectra:
    """Takes each region's window and its mask there, and frames that begin at their row `top`.

    Which pixels have every band is known only after a pass; where some do not, a second leaves them out.
    """
    pending = sums = [_Sums(window, inside, image.shape[0]) for window, inside in regions]
    while pending:
        for frame in frames():
            bands, rows = image.extent(frame.header.index)
            for each in pending if frame.header.usable else ():
                each.add(bands, rows.start + top, image.block(frame.pixels))
        pending = [each for each in pending if each.used is None and each.narrow()]
    both = np.array([each.mean_and_deviation() for each in sums]).reshape(len(sums), 2, image.shape[0])
    return RegionSpectra(both[:, 0], both[:, 1], np.array([each.count for each in sums], int))


class _Sums:
    def __init__(self, window: Window, inside: np.ndarray, bands: int) -> None:
        self._window, self._inside = window, inside
        self._sums = np.zeros((3, bands))
        """The count, the sum and the sum of squares."""
        self.used: np.ndarray | None = None
        """For each band, whether it has enough of the pixels."""
        self._gaps: list[tuple[slice, slice, np.ndarray]] = []
        """For each frame that has any: its bands, its rows of the window, and a bit for each value there."""

    def add(self, bands: slice, top: int, block: np.ndarray) -> None:
        rows, columns = self._window
        first, end = max(rows.start, top), min(rows.stop, top + block.shape[1])
        if first >= end:
            return
        own = slice(first - rows.start, end - rows.start)
        values = np.array(
            [band[first - top : end - top, columns][self._inside[own]] for band in block], float
        )
        gaps = ~np.isfinite(values)
        values[gaps] = 0
        self._sums[:, bands] += (~gaps).sum(axis=1), values.sum(axis=1), np.einsum("ij,ij->i", values, values)
        if self.used is None and gaps.any():
            self._gaps.append((bands, own, np.packbits(gaps, axis=1)))

    def narrow(self) -> bool:
        """Keeps the pixels that have all the usable bands. True if the sums must be taken again."""
        from ..pipeline.classification.covariance import well_covered

        self.used = np.isin(np.arange(self._sums.shape[1]), well_covered(self._sums[0]))
        whole = self._inside.copy()
        for bands, rows, gaps in self._gaps:
            inside, lacking = self._inside[rows], np.bitwise_or.reduce(gaps[self.used[bands]], axis=0)
            whole[rows][inside] &= ~np.unpackbits(lacking, count=np.count_nonzero(inside)).astype(bool)
        if np.array_equal(whole, self._inside):
            return False
        self._inside, self._sums[:] = whole, 0
        return True

    @property
    def count(self) -> int:
        return int(self._sums[0].max())

    def mean_and_deviation(self) -> tuple[np.ndarray, np.ndarray]:
        counts = self._sums[0]
        mean, square = self._sums[1:] / np.where(
            np.logical_and(np.asarray(self.used), counts), counts, np.nan
        )
        return mean, np.sqrt(np.maximum(square - mean**2, 0))
