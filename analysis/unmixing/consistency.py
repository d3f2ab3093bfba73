"""How alike one tissue's component is from sample to sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...protocols.data.cube import FrameSource
from ...protocols.data.image import WAVELENGTH_TOLERANCE_NM
from ...protocols.errors import InputError
from ..cubes import Progress
from .pixels import PixelReader
from .unmix import unmix_each_way


@dataclass(frozen=True)
class Consistency:
    spectra: np.ndarray
    """Samples, bands: the back-projected spectrum of the component that best overlaps each region."""
    components: tuple[int, ...]
    overlaps: tuple[float, ...]

    @property
    def correlations(self) -> np.ndarray:
        """Between each two samples, in the bands that all have."""
        return np.corrcoef(self.spectra[:, np.isfinite(self.spectra).all(axis=0)])

    @property
    def mean_correlation(self) -> float:
        return float(self.correlations[np.triu_indices(len(self.spectra), 1)].mean())

    @property
    def mean(self) -> np.ndarray:
        return self.spectra.mean(axis=0)

    @property
    def deviation(self) -> np.ndarray:
        return self.spectra.std(axis=0, ddof=1)

    @property
    def variation(self) -> np.ndarray:
        """The coefficient of variation in each band."""
        return self.deviation / np.where(self.mean != 0, np.abs(self.mean), np.nan)


def compare_samples(
    cubes: Sequence[FrameSource],
    regions: Sequence[np.ndarray],
    methods: Sequence[str] = ("ica", "pca"),
    components: int | None = None,
    *,
    halve: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> dict[str, Consistency]:
    """Unmixes each cube by itself, by each method. `regions` mark the same tissue in each."""
    if len(cubes) < 2 or len(regions) != len(cubes):
        raise InputError(
            f"Comparing takes two or more cubes and a region for each, not {len(cubes)} and {len(regions)}."
        )
    for cube in cubes:
        check_same_bands(cubes[0], cube)
    matches: dict[str, list[tuple[np.ndarray, int, float]]] = {method: [] for method in methods}
    for cube, region in zip(cubes, regions, strict=True):
        for found in unmix_each_way(PixelReader(cube, int(halve), progress), list(matches), components, seed):
            try:
                best = found.best_match(region)
            except InputError as error:
                raise InputError(f"{cube.name}: {error}") from None
            overlap = float(found.overlaps(region)[best])
            matches[found.method].append((found.back_projected[best], best, overlap))
    columns = {method: zip(*rows, strict=True) for method, rows in matches.items()}
    return {method: Consistency(np.array(a), tuple(b), tuple(c)) for method, (a, b, c) in columns.items()}


def check_same_bands(first: FrameSource, other: FrameSource) -> None:
    ours, theirs = (
        cube.image.wavelengths_nm or range(cube.image.calibrated().shape[0]) for cube in (first, other)
    )
    if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=0, atol=WAVELENGTH_TOLERANCE_NM):
        raise InputError(
            f"{other.name} has other wavelengths than {first.name}: give cubes of the same bands."
        )
