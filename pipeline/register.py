"""Aligns each band to the first usable one as it arrives. docs/registration.md gives the method."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..protocols.data.cube import References
from ..protocols.data.image import ImageDescription
from ..protocols.frames import IDENTITY, Affine, Frame
from .compute.buffers import FramePool
from .registration.pyramid import LEAST_DETAIL, Pyramid, build_pyramid, detail
from .registration.tracker import Tracker
from .registration.warp import warp
from .stage import Stage

# Narrower frames hold too few patches to tell motion from a change of contrast.
SMALLEST_SIDE = 48
# A featureless frame this much darker than the last usable one got no light.
BLANK_BRIGHTNESS = 0.05
# In a photon counter's dark band, less than this share of the counts have a neighbour.
LONE_COUNTS = 0.25
# No surface is this black.
BLANK_REFLECTANCE = 0.002
# Resampling, and a mosaic's colours, draw on pixels this far away.
MARGIN_PX = 6


class Register(Stage):
    """Gives each band on the reference band's pixels, with its transform in the header.

    A band that is blank or cannot be aligned is given as it came, with `usable` cleared and no transform.
    """

    topic = "registered"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._pool = FramePool(image.frame_shape)
        self._tracker: Tracker | None = None
        self._last_brightness = 0.0

    def push(self, frame: Frame) -> Iterable[Frame]:
        if self._image.in_register or not frame.header.usable:
            return (frame,)
        transform = self.locate(frame)
        header = frame.header.model_copy(update={"transform": transform, "usable": transform is not None})
        return (apply_registration(Frame(header, frame.pixels), self._image, self._pool),)

    def locate(self, frame: Frame) -> Affine | None:
        """Finds the next band's transform; None if it is blank or cannot be aligned."""
        if not frame.header.usable:
            return None
        pixels = np.ascontiguousarray(frame.pixels, np.float32)
        sample = pixels[:: 1 + pixels.shape[0] // 48, :: 1 + pixels.shape[1] // 48]
        sample = sample[np.isfinite(sample)]
        if sample.size == 0:
            return None
        brightness = float(np.abs(sample).mean(dtype=np.float64))
        band = build_pyramid(pixels, brightness or 1.0)
        # Sparse detail may fall between the samples, so a dark frame is blank only if it shows nothing.
        if self._is_dark(sample) and detail(band) < LEAST_DETAIL and not self._counts_photons(pixels):
            return None
        transform = self._follow(band) if min(pixels.shape) >= SMALLEST_SIDE else np.eye(3)
        if transform is None:
            return None
        self._last_brightness = brightness
        (a, b, c), (d, e, f) = transform[:2].tolist()
        return (a, b, c), (d, e, f)

    def _is_dark(self, sample: np.ndarray) -> bool:
        if self._image.mode == "fluorescence":
            return False  # Darkness is a true reading there.
        return abs(sample.mean(dtype=np.float64)) <= (
            BLANK_REFLECTANCE if self._image.mode else BLANK_BRIGHTNESS * self._last_brightness
        )

    def _counts_photons(self, pixels: np.ndarray) -> bool:
        """Whether another program's frame is lone counts on true zeros. A camera's blank is all noise."""
        lit = pixels > 0
        pairs = np.count_nonzero(lit[:, 1:] & lit[:, :-1])
        return self._image.mode is None and bool(pairs < LONE_COUNTS * np.count_nonzero(lit))

    def _follow(self, band: Pyramid) -> np.ndarray | None:
        if self._tracker is not None:
            return self._tracker.follow(band)
        self._tracker = Tracker(band, self._image.mode)
        return np.eye(3)


def apply_registration(frame: Frame, image: ImageDescription, pool: FramePool, top: int = 0) -> Frame:
    """Moves a calibrated band onto the reference band's pixels, by the registration in its header.

    The stage and the cube both call it. The pixels may be just some rows, from `top`: see `source_rows`.
    """
    transform, pixels = frame.header.transform, np.ascontiguousarray(frame.pixels, np.float32)
    if transform is not None and transform != IDENTITY:
        source, pixels = pixels, pool.take()
        warp(source, shifted(np.array(transform), top, top), pixels, image.shape[1] * image.shape[2])
    return Frame(frame.header, pixels)


def source_rows(transforms: Sequence[Affine | None], image: ImageDescription, rows: slice) -> slice:
    """The rows of calibrated bands that `apply_registration` needs, to give these rows as from the whole."""
    _, height, width = image.shape
    return seen_rows([np.array(each) for each in (IDENTITY, *transforms) if each], rows, width, height)


def seen_rows(
    transforms: Sequence[np.ndarray], rows: slice, width: int, height: int, blur_px: float = 0.0
) -> slice:
    """Which of `height` rows the transforms draw on for these. An even start keeps a mosaic's pattern."""
    corners = [[0, width, 0, width], [rows.start, rows.start, rows.stop, rows.stop], [1, 1, 1, 1]]
    places, margin = np.array([each[1] for each in transforms]) @ corners, MARGIN_PX + blur_px
    top = int(np.clip(places.min() - margin, 0, max(height - 2, 0))) // 2 * 2
    return slice(top, min(max(int(places.max() + margin), top + 2), height))


def shifted(transform: np.ndarray, top: int, source_top: int) -> np.ndarray:
    """The same transform, between strips that begin at these rows."""
    moved = transform.copy()
    moved[:2, 2] += transform[:2, 1] * top - (0, source_top)
    return moved


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache, so that a scan does not wait for it."""
    pixels = np.random.default_rng(0).random((64, 64), np.float32)
    band = build_pyramid(pixels, 1.0)
    Tracker(band, None).follow(band)
    warp(pixels, np.eye(3), np.empty_like(pixels))
