"""Another instrument's raw cube with its white and dark, made ready for Bandloom's calibration."""

import warnings
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...protocols.data.cube import Dark, clipped_at
from ...protocols.errors import InputError
from ...protocols.frames import Frame
from .cube import ForeignCube
from .source import say

# References from the same spectrograph, but written by another program or on another day.
SAME_BAND_NM = 0.5
SAME_EXPOSURE = 0.02
# Calibration takes a white of a few counts for no light, so values that were normalised are scaled up.
WHITE_COUNTS = 4096.0


class ReferencedCube:
    """Another program's raw cube, with its white and dark.

    It is its own references. Without a `white_dark`, the cube's dark serves the white too.
    """

    def __init__(
        self,
        cube: ForeignCube,
        white: ForeignCube,
        dark: ForeignCube | None,
        saturation: float | None,
        white_dark: ForeignCube | None = None,
    ) -> None:
        self.raw, self._white, self._dark, self._white_dark = cube, white, dark, white_dark
        self.name, self.references = cube.name, self
        self.parts = [each for each in (cube, white, dark, white_dark) if each]
        for reference in self.parts[1:]:
            _check_fit(cube, reference, may_be_one_frame=reference is not white)
        _check_exposures(cube, white, dark)
        self._timed = bool(cube.header(0).exposure_ms and white.header(cube.places[0]).exposure_ms)
        self._zeros = np.zeros(cube.image.frame_shape, np.float32)
        source, self._factor = cube.source, 1.0
        self._depth_unknown = saturation is None and not source.gains
        if source.dtype.kind == "f" or source.gains:
            middle = white.band(cube.places[len(cube.places) // 2]) * white.image.scale / cube.image.scale
            brightest = float(np.max(middle, initial=0, where=np.isfinite(middle)))
            self._factor = max(1.0, WHITE_COUNTS / brightest) if 0 < brightest < 256 else 1.0
        elif saturation is None:
            saturation = cube.image.saturation or np.iinfo(source.dtype).max
        self.image = cube.image.replace(
            mode="reflectance",
            prepared=False,
            declared=False,
            scale=1.0,
            saturation=saturation and saturation * self._factor,
        )

    def counts(self) -> ForeignCube:
        """Gives the cube without its references, unless the user gave them, and would lose them unawares."""
        if not self.raw.source.references:
            raise InputError(
                f"{self.name}: `white=` and `dark=` are not applied to raw counts: "
                "use `bandloom convert --reflectance` or `export_calibrated`, or leave them out."
            )
        return self.raw

    def frames(self) -> Iterator[Frame]:
        return map(self._timed_counts, self.raw.frames())

    def frame(self, index: int) -> Frame:
        return self._timed_counts(self.raw.frame(index))

    def band(self, index: int) -> np.ndarray:
        return self._counts(self.raw.band(index))

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return self._counts(self.raw.spectrum(x, y))

    def dark(self, index: int) -> Dark:
        return Dark(self._reference(self._dark, index) if self._dark else self._zeros, self._zeros)

    def white(self, index: int) -> Frame:
        exposure = self._white.header(self.raw.places[index]).exposure_ms if self._timed else 1.0
        pixels = self._reference(self._white, index)
        if self._white_dark:
            # Calibration takes the cube's dark from the white as well.
            pixels = pixels - self._reference(self._white_dark, index) + self.dark(index).offset
        return Frame(self.raw.header(index).replace(exposure_ms=exposure), pixels)

    def _timed_counts(self, frame: Frame) -> Frame:
        exposure = frame.header.exposure_ms if self._timed else 1.0
        return Frame(
            frame.header.replace(exposure_ms=exposure), self._counts(self._clipping_shown(frame.pixels))
        )

    def _counts(self, pixels: np.ndarray) -> np.ndarray:
        return pixels if self._factor == 1 else pixels * self._factor

    def _clipping_shown(self, pixels: np.ndarray) -> np.ndarray:
        if not self._depth_unknown or (top := clipped_at(pixels)) is None or top < self._white_top:
            return pixels
        return np.where(
            pixels == top, np.inf if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max, pixels
        )

    @cached_property
    def _white_top(self) -> float:
        middle = self._white.band(self.raw.places[len(self.raw.places) // 2])
        return np.fmax.reduce(middle, axis=None).item()

    def _reference(self, reference: ForeignCube, index: int) -> np.ndarray:
        pixels = reference.band(self.raw.places[index] if reference.image.shape[0] > 1 else 0)
        factor = np.float32(self._factor * reference.image.scale / self.raw.image.scale)
        pixels = pixels.astype(np.float32)
        pixels = (self._clipping_shown(pixels) if reference is self._white else pixels) * factor
        if pixels.shape == self._zeros.shape:
            return pixels
        # A push-broom reference: every row is the same line of the sensor, and one that clipped spoils it.
        pixels[pixels >= (self.image.saturation or np.inf)] = np.inf
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return np.broadcast_to(np.nanmean(pixels, axis=0), self._zeros.shape).copy()


def _check_exposures(cube: ForeignCube, white: ForeignCube, dark: ForeignCube | None) -> None:
    """Refuses references whose gain or exposure does not suit the cube.

    Counts rise in step with the exposure. How they follow a gain, or a dark does, no file says.
    """
    for reference in filter(None, (white, dark)):
        ours, its = cube.source.camera_gain, reference.source.camera_gain
        if ours is not None and its is not None and ours != its:
            raise InputError(
                f"{reference.name} was taken at a gain of {its:g}, but {cube.name} at {ours:g}: "
                "give a reference that was taken at the same gain."
            )
    for index, place in enumerate(cube.places if dark and dark.image.shape[0] > 1 else cube.places[:1]):
        ours = cube.header(index).exposure_ms
        its = dark.header(min(place, dark.image.shape[0] - 1)).exposure_ms if dark else None
        if dark and ours and its and abs(its / ours - 1) > SAME_EXPOSURE:
            raise InputError(
                f"{dark.name} has an exposure of {its:g}, but {cube.name} of {ours:g}, and a dark grows with "
                "exposure: give one that was taken at the cube's. If this sensor's does not grow, delete the "
                "exposure from the dark's header."
            )
    timed = [each for each, at in ((cube, 0), (white, cube.places[0])) if each.header(at).exposure_ms]
    if len(timed) == 1:
        say(f"Of {cube.name} and its white, only {timed[0].name} gives an exposure: it is taken for both.")


def _check_fit(cube: ForeignCube, reference: ForeignCube, may_be_one_frame: bool) -> None:
    bands, columns = cube.source.size("b"), cube.image.shape[2]
    its_bands, _, its_columns = reference.image.shape
    if its_columns != columns or its_bands not in (bands, 1 if may_be_one_frame else bands):
        raise InputError(
            f"{reference.name} has {its_bands} bands and {its_columns} columns, but {cube.name} has {bands} "
            f"and {columns}: give the reference that was taken with the same settings."
        )
    ours, its = cube.source.wavelengths_nm, reference.source.wavelengths_nm
    if ours and its and len(its) == bands and not np.allclose(ours, its, rtol=0, atol=SAME_BAND_NM):
        raise InputError(f"{reference.name} has other wavelengths than {cube.name}: give its own reference.")
