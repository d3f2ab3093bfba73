"""The mean spectra of regions of a cube."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ..pipeline.chains import registered_frames
from ..pipeline.classification.covariance import well_covered
from ..protocols.data.cube import FrameSource
from ..protocols.errors import InputError
from ..protocols.frames import Frame
from ..store.labels import LabelRegion, Labels

Frames = Callable[[FrameSource], Iterable[Frame]]


def region_spectra(
    cube: FrameSource, regions: Sequence[LabelRegion], frames: Frames = registered_frames
) -> np.ndarray:
    """Regions, bands. Every band is the mean of the same pixels, so glare that clips in some cannot bend it.

    NaN in a band that much of the region lacks, and in all if no pixel has the others.
    """
    means = [_Mean(region, cube.image.calibrated().shape[0], cube.image.sweep) for region in regions]
    _gather(frames(cube), means)
    if again := [mean for mean in means if mean.narrow()]:
        _gather(frames(cube), again)
    return np.array([mean.spectrum() for mean in means])


def mean_spectra(cube: FrameSource, labels: Labels) -> dict[str, np.ndarray]:
    """By name, for each class that occurs."""
    regions = whole_classes(labels)
    spectra = dict(zip((each.name for each in regions), region_spectra(cube, regions), strict=True))
    for name, spectrum in spectra.items():
        if np.isnan(spectrum).all():
            raise InputError(f"Class '{name}' of {cube.name} has no pixel with a value in every band.")
    return spectra


def whole_classes(labels: Labels) -> list[LabelRegion]:
    """Each class that occurs, as one region."""
    window = slice(0, labels.values.shape[0]), slice(0, labels.values.shape[1])
    regions = (
        LabelRegion(name, name, window, labels.values == value) for value, name in labels.names.items()
    )
    return [region for region in regions if region.inside.any()]


class _Mean:
    """Which pixels are whole is known only after a pass; where some are not, a second leaves them out."""

    def __init__(self, region: LabelRegion, bands: int, sweep: str) -> None:
        self._window, self._inside, self._by_line = region.window, region.inside, sweep == "lines"
        self._totals, self._counts = np.zeros((2, bands))
        self._used: np.ndarray | None = None
        self._gaps: list[tuple[int, np.ndarray]] = []
        """For each frame that has any: its index, and a bit for each of its values here."""

    def add(self, index: int, pixels: np.ndarray) -> None:
        rows, columns = self._window
        if not self._by_line:
            bands, values = index, pixels[self._window][self._inside]
        elif rows.start <= index < rows.stop:
            bands, values = slice(None), pixels[:, columns][:, self._inside[index - rows.start]]
        else:
            return
        true = np.isfinite(values)
        self._totals[bands] += values.sum(axis=-1, where=true, dtype=float)
        self._counts[bands] += true.sum(axis=-1)
        if self._used is None and not true.all():
            self._gaps.append((index, np.packbits(~true, axis=-1)))

    def narrow(self) -> bool:
        """Keeps the pixels that have all the usable bands. True if the sums must be taken again."""
        self._used = well_covered(self._counts)
        whole = self._inside.copy()
        for inside, kept, gaps in self._gaps_in(self._used, whole):
            kept[inside] &= ~np.unpackbits(gaps, count=np.count_nonzero(inside)).astype(bool)
        if np.array_equal(whole, self._inside):
            return False
        self._inside = whole
        self._totals[:] = self._counts[:] = 0
        return True

    def spectrum(self) -> np.ndarray:
        used = np.isin(np.arange(len(self._counts)), [] if self._used is None else self._used)
        spectrum = np.full(len(used), np.nan)
        return np.divide(self._totals, self._counts, out=spectrum, where=used & (self._counts > 0))

    def _gaps_in(self, bands: np.ndarray, whole: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        for index, gaps in self._gaps:
            if self._by_line:
                row = index - self._window[0].start
                yield self._inside[row], whole[row], np.bitwise_or.reduce(gaps[bands], axis=0)
            elif index in bands:
                yield self._inside, whole, gaps


def _gather(frames: Iterable[Frame], means: Sequence[_Mean]) -> None:
    for frame in frames:
        for mean in means if frame.header.usable else ():
            mean.add(frame.header.index, frame.pixels)
