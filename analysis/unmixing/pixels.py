"""Passes over a cube's calibrated pixels, a frame at a time, whichever way it was swept."""

from collections.abc import Iterator

import numpy as np

from ...pipeline.classification.covariance import well_covered
from ...pipeline.classification.downsample import Downsample
from ...pipeline.runner import calibrated_frames, registered_frames
from ...pipeline.stage import Chain
from ...protocols.data.cube import FrameSource
from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES
from ...protocols.errors import InputError
from ...protocols.frames import Frame
from ...store.cubes import as_stored
from ..training.examples import Progress

SAMPLE_VALUES = 25_000_000
BANDS_AT_ONCE = 16


def sample_places(pixels: int, bands: int, seed: int) -> np.ndarray:
    """In rising order: all of the pixels if they fit in a sample, else a random choice."""
    count = SAMPLE_VALUES // bands
    if pixels <= count:
        return np.arange(pixels)
    return np.sort(np.random.default_rng(seed).choice(pixels, count, replace=False))


def frames_to_unmix(cube: FrameSource) -> Iterator[Frame]:
    """Values that are used as they are, such as a confocal's channels, are not moved either."""
    return registered_frames(cube) if cube.image.mode else calibrated_frames(as_stored(cube))


class PixelReader:
    """A pixel's place is its row times the width, plus its column."""

    def __init__(self, cube: FrameSource, halvings: int, progress: Progress | None = None) -> None:
        self.cube, self.halvings, self.progress = cube, halvings, progress
        self.image = cube.image.calibrated()
        for _ in range(halvings):
            self.image = Downsample().passes_on(self.image)
        self.bands, self.rows, self.columns = self.image.shape
        self._whole: np.ndarray | None = None

    def gather(self, places: np.ndarray) -> np.ndarray:
        """Bands, pixels at these rising places; NaN where there is no true value."""
        values = np.full((self.bands, len(places)), np.nan, np.float32)
        starts = np.searchsorted(places, np.arange(self.rows + 1) * self.columns)
        in_frame = places % (self.image.extent(0)[1].stop * self.columns)
        for index, pixels in self._frames():
            bands, rows = self.image.extent(index)
            part, block = slice(starts[rows.start], starts[rows.stop]), self.image.block(pixels)
            values[bands, part] = block.reshape(len(block), -1).take(in_frame[part], axis=1)
        if len(places) == self.rows * self.columns:
            self._whole = values
        return values

    def sample(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The usable bands, and in those a sample of the pixels that have all of them."""
        values = self.gather(sample_places(self.rows * self.columns, self.bands, seed))
        bands, values = _complete_part(values)
        if values.shape[1] < 2:
            raise InputError(
                f"{self.cube.name} has no whole spectra: its values are NaN, clipped or missing."
            )
        return bands, values

    def project(self, bands: np.ndarray, directions: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """directions @ (pixels - origin) in these bands; NaN for a pixel that lacks one of them."""
        directions, origin = directions.astype(np.float32), origin.astype(np.float32)[:, None]
        if self._whole is not None:
            return directions @ (self._whole[bands] - origin)
        project = {BAND_FRAMES: self._project_bands, LINE_FRAMES: self._project_lines}[self.image.frame_axes]
        return project(bands, directions, origin)

    def _project_lines(self, bands: np.ndarray, directions: np.ndarray, origin: np.ndarray) -> np.ndarray:
        result = np.full((len(directions), self.rows, self.columns), np.nan, np.float32)
        for index, pixels in self._frames():
            result[:, index] = directions @ (pixels[bands] - origin)
        return result.reshape(len(directions), -1)

    def _project_bands(self, bands: np.ndarray, directions: np.ndarray, origin: np.ndarray) -> np.ndarray:
        result = np.zeros((len(directions), self.rows * self.columns), np.float32)
        waiting = np.empty((BANDS_AT_ONCE, result.shape[1]), np.float32)
        position, held = {band: place for place, band in enumerate(bands.tolist())}, []
        for index, pixels in self._frames():
            if index in position:
                place = position.pop(index)
                np.subtract(pixels.ravel(), origin[place], out=waiting[len(held)])
                held.append(place)
                if len(held) == BANDS_AT_ONCE or not position:
                    result += directions[:, held] @ waiting[: len(held)]
                    held = []
        if position:
            raise InputError(f"{self.cube.name} changed while it was read: try again once it is complete.")
        return result

    def _frames(self) -> Iterator[tuple[int, np.ndarray]]:
        cube, image = self.cube, self.cube.image.calibrated()
        halvers = [Downsample() for _ in range(self.halvings)]
        Chain(halvers, image, None)  # Starts each on the image that it gets.
        for frame in frames_to_unmix(cube):
            if self.progress:
                self.progress(frame.header.index + 1, image.frame_count, "Reading")
            ready = [frame] if frame.header.usable else []
            for halver in halvers:
                ready = [halved for each in ready for halved in halver.push(each)]
            yield from ((each.header.index, each.pixels) for each in ready)


def _complete_part(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The well-covered bands of bands, pixels; and in those, the pixels without a gap."""
    finite = np.isfinite(values)
    bands = well_covered(np.count_nonzero(finite, axis=1))
    if finite.all():
        return bands, values
    return bands, values[bands].compress(finite[bands].all(axis=0) & bool(bands.size), axis=1)
