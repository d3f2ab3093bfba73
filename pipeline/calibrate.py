"""Turns counts into reflectance, transmittance or fluorescence."""

from collections.abc import Iterable

import numpy as np
from numba import njit

from ..protocols.cube import Dark, References
from ..protocols.errors import InputError
from ..protocols.frames import Frame
from ..protocols.image import ImageDescription
from .buffers import FramePool, kernel_input
from .stage import Stage

# Below this many counts over the dark, read noise and rounding rule the quotient.
DIMMEST_WHITE_COUNTS = 16.0

_NAN = np.float32(np.nan)
_INFINITY = np.float32(np.inf)


class Calibrate(Stage):
    """Gives float32 frames, with NaN wherever there is no true value."""

    topic = "calibrated"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._references = references
        self._pool = FramePool(image.frame_shape)
        self._clip = _INFINITY if image.saturation is None else np.float32(image.saturation)
        if image.white_reflectance is not None and len(image.white_reflectance) != image.shape[0]:
            raise InputError(
                f"Image '{image.name}' has {image.shape[0]} bands, but its white target's reflectance is "
                f"given for {len(image.white_reflectance)}."
            )
        if image.mode is not None:
            self._dark(0)
            if image.mode != "fluorescence":
                self._white(0)

    def push(self, frame: Frame) -> Iterable[Frame]:
        image, index = self._image, frame.header.index
        counts = _counts(self._fitting(frame.pixels, f"frame {index}"))
        out = self._pool.take()
        if image.mode is None:
            _scale(counts, np.float32(image.scale), self._clip, out)
            return (Frame(frame.header, out),)
        dark = self._dark(index)
        exposure = self._exposure(frame, f"frame {index}")
        scan = (counts, np.float32(exposure), dark.offset, dark.rate, self._clip)
        factor = 1 / (exposure * frame.header.gain)
        if image.mode == "fluorescence":
            _subtract_dark(*scan, np.float32(factor), out)
        else:
            white = self._white(index)
            white_exposure = self._exposure(white, f"the white reference of frame {index}")
            factors = self._target_reflectance(index) * np.float32(
                factor * white_exposure * white.header.gain
            )
            _divide_by_white(*scan, _counts(white.pixels), np.float32(white_exposure), factors, out)
        return (Frame(frame.header, out),)

    def _target_reflectance(self, index: int) -> np.ndarray:
        """A value for each row of the frame, since the rows of a line are bands."""
        image = self._image
        certified = image.white_reflectance or (1.0,) * image.shape[0]
        value = certified[index] if image.sweep == "bands" else certified
        return np.full(image.frame_shape[0], value, np.float32)

    def _dark(self, index: int) -> Dark:
        dark = None if self._references is None else self._references.dark(index)
        if dark is None:
            raise self._missing("dark", index)
        parts = (self._fitting(part, "the dark reference") for part in (dark.offset, dark.rate))
        return Dark(*map(kernel_input, parts))

    def _white(self, index: int) -> Frame:
        white = None if self._references is None else self._references.white(index)
        if white is None:
            raise self._missing("white", index)
        self._fitting(white.pixels, "the white reference")
        return white

    def _missing(self, kind: str, index: int) -> InputError:
        return InputError(
            f"Image '{self._image.name}' has no {kind} reference for frame {index}, which {self._image.mode} "
            f"needs. Take one with `bandloom reference {kind}`."
        )

    def _fitting(self, pixels: np.ndarray, what: str) -> np.ndarray:
        if pixels.shape != self._image.frame_shape:
            raise InputError(
                f"Image '{self._image.name}' has frames of shape {self._image.frame_shape}, "
                f"but {what} has {pixels.shape}."
            )
        return pixels

    def _exposure(self, frame: Frame, what: str) -> float:
        exposure = frame.header.exposure_ms
        if exposure is None or exposure <= 0 or frame.header.gain <= 0:
            raise InputError(
                f"Image '{self._image.name}': {what} has no positive exposure and gain on record."
            )
        return exposure


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache, so that a scan does not wait for it."""
    out, one = np.empty((1, 1), np.float32), np.float32(1)
    dark = kernel_input(np.zeros((1, 1)))
    kinds = [_counts(np.ones((1, 1), dtype)) for dtype in (np.uint16, np.float32)]
    scan = (kinds[0], one, dark, dark, one)
    _subtract_dark(*scan, one, out)
    for counts in kinds:
        _scale(counts, one, one, out)
        _divide_by_white(*scan, counts, one, np.ones(1, np.float32), out)


def _counts(pixels: np.ndarray) -> np.ndarray:
    is_camera_word = pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2
    return kernel_input(pixels, np.uint16 if is_camera_word else np.float32)


@njit(cache=True, nogil=True)
def _scale(counts: np.ndarray, scale: np.float32, clip: np.float32, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            count = np.float32(counts[y, x])
            value = count * scale
            out[y, x] = value if (count < clip) & (abs(value) < _INFINITY) else _NAN


@njit(cache=True, nogil=True)
def _subtract_dark(
    counts: np.ndarray,
    exposure: np.float32,
    offset: np.ndarray,
    rate: np.ndarray,
    clip: np.float32,
    factor: np.float32,
    out: np.ndarray,
) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            count = np.float32(counts[y, x])
            value = (count - offset[y, x] - rate[y, x] * exposure) * factor
            out[y, x] = value if (count < clip) & (abs(value) < _INFINITY) else _NAN


@njit(cache=True, nogil=True, error_model="numpy")
def _divide_by_white(
    counts: np.ndarray,
    exposure: np.float32,
    offset: np.ndarray,
    rate: np.ndarray,
    clip: np.float32,
    white: np.ndarray,
    white_exposure: np.float32,
    row_factors: np.ndarray,
    out: np.ndarray,
) -> None:
    dimmest = np.float32(DIMMEST_WHITE_COUNTS)
    for y in range(out.shape[0]):
        factor = row_factors[y]
        for x in range(out.shape[1]):
            count, white_count = np.float32(counts[y, x]), np.float32(white[y, x])
            light = white_count - offset[y, x] - rate[y, x] * white_exposure
            value = (count - offset[y, x] - rate[y, x] * exposure) * factor / light
            is_true = (count < clip) & (white_count < clip) & (light >= dimmest) & (abs(value) < _INFINITY)
            out[y, x] = value if is_true else _NAN
