"""Keeps an image's reflectance until its maps are made, with close bands averaged to bound the memory."""

from collections.abc import Sequence

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.frames import Frame
from .tissue import LONGEST_NM, SHORTEST_NM, Band

# Bands within this span are averaged. Haemoglobin's narrowest peak is twice as wide.
SPAN_NM = 8.5
# A plane is left out if it has values in less than this share of the pixels that the usual plane has.
LEAST_COVERAGE = 0.8
# About this many rows stand for a plane.
SAMPLED_ROWS = 64


def group_bands(wavelengths_nm: Sequence[float]) -> list[list[int]]:
    """Gives the indices of the bands that the model covers, in groups of rising wavelength."""
    groups: list[list[int]] = []
    covered = ((nm, index) for index, nm in enumerate(wavelengths_nm) if SHORTEST_NM <= nm <= LONGEST_NM)
    for nm, index in sorted(covered):
        if not groups or nm - wavelengths_nm[groups[-1][0]] > SPAN_NM:
            groups.append([])
        groups[-1].append(index)
    return groups


class Planes:
    """The mean of each group's usable bands so far."""

    def __init__(self, image: ImageDescription, widths_nm: Sequence[float | None]) -> None:
        self._image, self._widths_nm, self._nm = image, widths_nm, image.wavelengths_nm or ()
        self._groups = group_bands(self._nm)
        self._plane_of = {band: plane for plane, group in enumerate(self._groups) for band in group}
        self._starts = np.cumsum([0, *map(len, self._groups)])
        self._taken = set[int]()
        self._values = np.empty((len(self._groups), *image.shape[1:]), np.float32)
        if not image.band_by_band:
            self._values.fill(np.nan)

    def add(self, frame: Frame) -> None:
        index = frame.header.index
        if not self._image.band_by_band:
            sums = np.add.reduceat(frame.pixels[list(self._plane_of)], self._starts[:-1])
            self._values[:, index] = sums / np.diff(self._starts)[:, None]
            self._taken.update(self._plane_of)
        elif (plane := self._plane_of.get(index)) is not None:
            self._taken.add(index)
            count, mean = len(self._taken.intersection(self._groups[plane])), self._values[plane]
            if count == 1:
                mean[:] = frame.pixels
            else:
                mean += (frame.pixels - mean) / count

    def planned(self, frames: int) -> dict[int, Band]:
        """Gives the planes that are whole after this many frames, if none is lost."""
        groups = enumerate(self._groups)
        return {at: self._band(g) for at, g in groups if not self._image.band_by_band or max(g) < frames}

    def usable(self, frames: int) -> dict[int, Band]:
        """Gives those of them that have values, as they were really taken."""
        taken = {at: [b for b in self._groups[at] if b in self._taken] for at in self.planned(frames)}
        seen = {at: np.isfinite(self._thinned(at)).mean() for at, bands in taken.items() if bands}
        least = LEAST_COVERAGE * np.median([*seen.values()] or [0])
        return {at: self._band(taken[at]) for at, share in seen.items() if share and share >= least}

    def median(self, plane: int) -> float:
        return float(np.nanmedian(self._thinned(plane)))

    def values(self, planes: Sequence[int], step: int) -> np.ndarray:
        """Gives every `step`th row and column of these planes, without a copy if that is everything."""
        thinned = self._values[:, ::step, ::step]
        return thinned if len(planes) == len(thinned) else thinned[list(planes)]

    def _thinned(self, plane: int) -> np.ndarray:
        return self._values[plane, :: max(1, self._image.shape[1] // SAMPLED_ROWS)]

    def _band(self, group: Sequence[int]) -> Band:
        return Band(tuple(self._nm[index] for index in group), self._widths_nm[group[0]])
