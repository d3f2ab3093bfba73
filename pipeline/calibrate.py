"""Turns counts into reflectance, transmittance or fluorescence."""

from collections.abc import Iterable

import numpy as np

from ..protocols.data.cube import Dark, FullReferences, References, clipped_at
from ..protocols.data.image import COLOURS, ImageDescription
from ..protocols.errors import InputError
from ..protocols.frames import IDENTITY, Frame
from .calibration import sensors
from .compute.buffers import FramePool, kernel_input
from .compute.kernels import compiled
from .compute.parallel import in_halves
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
        self._extras = references if isinstance(references, FullReferences) else None
        self._pool = FramePool(image.frame_shape)
        self._clip = _INFINITY if image.saturation is None else np.float32(image.saturation)
        self._straightener = None
        self._corrections: tuple[np.ndarray | None, np.ndarray | None] = None, None
        self._corrections_index: int | None = None
        if image.white_reflectance is not None and len(image.white_reflectance) != image.shape[0]:
            raise InputError(
                f"Image '{image.name}' has {image.shape[0]} bands, but its white target's reflectance is "
                f"given for {len(image.white_reflectance)}."
            )
        certified = image.white_reflectance if image.mode == "reflectance" else None
        self._targets = np.array(certified or (1.0,) * image.shape[0], np.float32)
        if not image.needs_references:
            return
        self._dark(0)
        if image.mode != "fluorescence":
            self._white(0)
        if self._extras and (nm := self._extras.wavelengths_nm()) is not None:
            self._straightener = sensors.Straightener(image, self._fitting(nm, "the wavelength reference"))

    def passes_on(self, image: ImageDescription) -> ImageDescription:
        return image.calibrated()

    def push(self, frame: Frame) -> Iterable[Frame]:
        image = self._image
        if image.prepared:
            return (frame,)
        out = self._on_the_sensor(frame)
        if self._straightener:
            bent, out = out, self._pool.take()
            self._straightener.apply(bent, self._targets, out)
        if image.bayer is None:
            return (Frame(frame.header, out),)
        planes = [self._pool.take() for _ in COLOURS]
        sensors.demosaic(out, image.bayer, *planes)
        return [
            Frame(frame.header.replace(index=index, wavelength_nm=None, transform=IDENTITY), plane)
            for index, plane in enumerate(planes)
        ]

    def _on_the_sensor(self, frame: Frame) -> np.ndarray:
        image, index = self._image, frame.header.index
        if image.mode == "fluorescence" and image.needs_references:
            return self._fluorescence(frame)
        counts = _counts(self._fitting(frame.pixels, f"frame {index}"))
        out = self._pool.take()
        if not image.needs_references:
            found = clipped_at(frame.pixels) if image.saturation is None else None
            _scale(counts, np.float32(image.scale), np.float32(found or self._clip), out)
            return out
        dark, white = self._dark(index), self._white(index)
        exposure = self._exposure(frame, f"frame {index}")
        white_exposure = self._exposure(white, f"the white reference of frame {index}")
        factor = white_exposure * white.header.gain / (exposure * frame.header.gain)
        factors = self._target_reflectance(index) * np.float32(factor)
        white_counts = _counts(white.pixels)

        def divide(rows: slice) -> None:
            scan = (counts[rows], np.float32(exposure), dark.offset[rows], dark.rate[rows], self._clip)
            _divide_by_white(*scan, white_counts[rows], np.float32(white_exposure), factors[rows], out[rows])

        in_halves(divide, len(out), out.size)
        return out

    def _fluorescence(self, frame: Frame) -> np.ndarray:
        index = frame.header.index
        out = self._signal(frame, index, f"frame {index}")
        # One blank and one white serve all the lines of a push-broom image.
        if (serving := self._image.reference_index(index)) != self._corrections_index:
            blank = self._extras.blank(index) if self._extras else None
            white = self._references.white(index) if self._references else None
            self._corrections = (
                self._signal(blank, index, "the blank reference") if blank else None,
                self._flat_field(white, index) if white else None,
            )
            self._corrections_index = serving
        background, flat = self._corrections
        if background is not None:
            out -= background
        if flat is not None:
            out /= flat
        return out

    def _signal(self, frame: Frame, index: int, what: str) -> np.ndarray:
        """Gives a frame's dark-subtracted counts per millisecond, at unit gain."""
        counts, exposure = _counts(self._fitting(frame.pixels, what)), self._exposure(frame, what)
        dark, out = self._dark(index), self._pool.take()
        factor = np.float32(1 / (exposure * frame.header.gain))
        _subtract_dark(counts, np.float32(exposure), dark.offset, dark.rate, self._clip, factor, out)
        return out

    def _flat_field(self, white: Frame, index: int) -> np.ndarray:
        """Divides the flat by its mean in each band or colour, so that the slide's spectrum drops out."""
        flat = self._signal(white, index, "the flat reference")
        # At unit gain, or an EMCCD's lone photons would pass for light.
        flat[flat * (white.header.exposure_ms or 0) < DIMMEST_WHITE_COUNTS] = np.nan
        sites = [flat[y::2, x::2] for y in (0, 1) for x in (0, 1)]
        for band in sites if self._image.bayer else self._image.block(flat):
            if (lit := band[np.isfinite(band)]).size:
                band /= lit.mean()
        return flat

    def _target_reflectance(self, index: int) -> np.ndarray:
        """Gives the white target's reflectance for each row of the frame.

        The rows of a line are bands, once it is straight.
        """
        image = self._image
        value = self._targets[image.extent(index)[0]]
        return np.full(image.frame_shape[0], 1.0 if self._straightener else value, np.float32)

    def _dark(self, index: int) -> Dark:
        dark = None if self._references is None else self._references.dark(index)
        if dark is None:
            raise self._missing("dark", index)
        parts = (self._fitting(part, "the dark reference") for part in (dark.offset, dark.rate))
        return Dark(*map(kernel_input, parts))

    def _white(self, index: int) -> Frame:
        white = None if self._references is None else self._references.white(index)
        if white is None and self._extras and self._image.mode == "transmittance":
            white = self._extras.blank(index)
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
    sensors.warm_up()
    for counts in kinds:
        _subtract_dark(counts, *scan[1:], one, out)
        _scale(counts, one, one, out)
        _divide_by_white(*scan, counts, one, np.ones(1, np.float32), out)


def _counts(pixels: np.ndarray) -> np.ndarray:
    is_camera_word = pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2
    return kernel_input(pixels, np.uint16 if is_camera_word else np.float32)


@compiled()
def _scale(counts: np.ndarray, scale: np.float32, clip: np.float32, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            count = np.float32(counts[y, x])
            value = count * scale
            out[y, x] = value if (count < clip) & (abs(value) < _INFINITY) else _NAN


@compiled()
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


@compiled(error_model="numpy")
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
