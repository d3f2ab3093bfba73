"""What unmixing gives, and what is read from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...protocols.errors import InputError

Z_CUT = 1.5


@dataclass(frozen=True)
class Components:
    method: str
    names: tuple[str, ...]
    spectra: np.ndarray
    """Components, bands: each one's own spectrum. Times its map, it is that component's part of the cube."""
    maps: np.ndarray
    """Components, rows, columns; NaN where a pixel lacks a band."""
    wavelengths_nm: tuple[float, ...] | None
    unused_bands: tuple[int, ...]
    """Bands that too many pixels lack; NaN in the spectra."""
    reduction: int
    """Map pixel x, y is centred on the cube's at this many times x, y."""
    explained_variance: float | None = None
    converged: bool = True
    live_covariance: bool = False
    """Whether the covariance that was gathered during the scan was used."""

    @cached_property
    def masks(self) -> np.ndarray:
        """Where each map is more than 1.5 standard deviations above its mean."""
        return np.array([each > np.nanmean(each) + Z_CUT * np.nanstd(each) for each in self.maps])

    @cached_property
    def back_projected(self) -> np.ndarray:
        """Each component's mean part of the spectra in its mask, in the cube's units; NaN if none."""
        pairs = zip(self.maps, self.masks, strict=True)
        return (
            np.array([[each[mask].mean() if mask.any() else np.nan] for each, mask in pairs]) * self.spectra
        )

    def overlaps(self, region: np.ndarray) -> np.ndarray:
        """Each mask's Dice coefficient with a region: non-zero pixels, at the cube's size."""
        inside = np.asarray(region)[:: self.reduction, :: self.reduction] != 0
        if inside.shape != self.maps.shape[1:]:
            raise InputError(f"A region of {np.shape(region)} (rows, columns) is not of the cube's size.")
        inside &= np.isfinite(self.maps[0])
        if not inside.any():
            raise InputError("The region holds no pixel that could be unmixed.")
        return 2 * (self.masks & inside).sum(axis=(1, 2)) / (self.masks.sum(axis=(1, 2)) + inside.sum())

    def best_match(self, region: np.ndarray) -> int:
        overlaps = self.overlaps(region)
        if not overlaps.any():
            raise InputError(f"No {self.method} component overlaps the region: ask for more components.")
        return int(overlaps.argmax())
