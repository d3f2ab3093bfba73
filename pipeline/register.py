"""Aligns each band to the first usable one as it arrives. docs/registration.md gives the method."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..protocols.base import UserConfig
from ..protocols.data.cube import References
from ..protocols.data.image import ImageDescription
from ..protocols.data.registration import as_affine
from ..protocols.frames import IDENTITY, Frame, FrameHeader
from ..protocols.products import Product, ProductHeader
from .compute.buffers import FramePool
from .registration.deformation import FieldTracker
from .registration.field import MISALIGNMENT, Field, Placement
from .registration.pyramid import LEAST_DETAIL, Pyramid, build_pyramid, detail
from .registration.tracker import Tracker
from .registration.warp import deform, warp
from .stage import Output, Stage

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
    Once the subject has changed shape, each band's field is given too, as a part of `deformation`.
    """

    topic = "registered"

    class Options(UserConfig):
        deformation: bool = True
        """Follow tissue that changes shape. Without this, one affine serves the whole view."""

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._pool = FramePool(image.frame_shape)
        self._tracker: Tracker | None = None
        self._field_tracker: FieldTracker | None = None
        self._last_brightness = 0.0
        self._worst: Product | None = None

    def push(self, frame: Frame) -> Iterable[Output]:
        if self._image.in_register or not frame.header.usable:
            return (frame,)
        placement = self.locate(frame)
        moved = apply_registration(frame, placement, self._image, self._pool)
        if not (field := placement and placement.field):
            return (moved,)
        worst = np.maximum(field.values[2], self._worst.values) if self._worst else field.values[2]
        self._worst = Product(ProductHeader(name=MISALIGNMENT, unit="px", reduction=field.reduction), worst)
        return moved, field.as_product(frame.header.index, self._image.shape[0])

    def finish(self) -> Iterable[Output]:
        return [self._worst] if self._worst else []

    def locate(self, frame: Frame) -> Placement | None:
        """Finds where the next band lies; None if it is blank or cannot be aligned."""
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
        placement = self._follow(band) if min(pixels.shape) >= SMALLEST_SIDE else Placement(IDENTITY)
        if placement:
            self._last_brightness = brightness
        return placement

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

    def _follow(self, band: Pyramid) -> Placement | None:
        fields = self._field_tracker
        if self._tracker is None:
            self._tracker = Tracker(band, self._image.mode)
            if self.options.deformation and self._image.mode != "fluorescence":
                self._field_tracker = FieldTracker(band, self._image.frame_shape)
            return Placement(IDENTITY)
        if fields and fields.has_deformed:
            return fields.follow(band, None)
        transform = self._tracker.follow(band)
        if fields and not self._tracker.may_be_dye:
            return fields.follow(band, transform)
        return None if transform is None else Placement(as_affine(transform))


def apply_registration(
    frame: Frame, placement: Placement | None, image: ImageDescription, pool: FramePool, top: int = 0
) -> Frame:
    """Moves a calibrated band onto the reference band's pixels, and says so in its header.

    The stage and the cube both call it. The pixels may be just some rows, from `top`: see `source_rows`.
    """
    source = pixels = np.ascontiguousarray(frame.pixels, np.float32)
    if placement and placement != Placement(IDENTITY):
        pixels, size = pool.take(), image.shape[1] * image.shape[2]
        if placement.field:
            deform(source, np.array(placement.transform), placement.field, pixels, top, size)
        else:
            warp(source, shifted(np.array(placement.transform), top, top), pixels, size)
    return Frame(_placed(frame.header, placement), pixels)


def _placed(header: FrameHeader, placement: Placement | None) -> FrameHeader:
    facts: dict[str, object] = {"transform": placement and placement.transform, "usable": bool(placement)}
    if field := placement and placement.field:
        facts["deformation_px"] = field.largest_px
        facts["misaligned"] = float((field.values[2] > field.tolerance_px).mean())
    return header.model_copy(update=facts)


def source_rows(placements: Sequence[Placement | None], image: ImageDescription, rows: slice) -> slice:
    """The rows of calibrated bands that `apply_registration` needs, to give these rows as from the whole."""
    _, height, width = image.shape
    known = [Placement(IDENTITY), *filter(None, placements)]
    # Beyond its outermost samples, a field can double.
    reach = max((2 * float(np.abs(each.field.values[1]).max()) for each in known if each.field), default=0)
    return seen_rows([np.array(each.transform) for each in known], rows, width, height, reach)


def seen_rows(
    transforms: Sequence[np.ndarray], rows: slice, width: int, height: int, blur_px: float = 0.0
) -> slice:
    """Finds which of `height` rows the transforms draw on for these.

    An even start keeps a mosaic's pattern.
    """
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
    FieldTracker(band, pixels.shape).follow(band, None)
    deform(pixels, np.eye(2, 3), Field(np.zeros((3, 2, 2), np.float32), 32, 1.0), np.empty_like(pixels), 0, 0)
