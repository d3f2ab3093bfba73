"""Lays each image of a scan on the first one."""

from collections.abc import Mapping

import numpy as np

from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES, ImageDescription
from ...protocols.data.registration import Alignment, as_affine
from ...protocols.frames import IDENTITY, Frame, FrameHeader
from ...protocols.plan import Acquisition
from ...protocols.scan import ScanDescription
from .multimodal.mutual import match, same_field
from .multimodal.picture import Picture, square, warp_onto

MOST_SUMMED_BANDS = 24
MOST_HELD_BANDS = 8


class ReferenceImage:
    """One picture that stands for an image: the sum of some of its registered bands."""

    def __init__(self, image: ImageDescription) -> None:
        self.image = image
        self._sum: np.ndarray | None = None
        self._tail: np.ndarray | None = None
        emission_nm = image.wavelengths_nm if image.mode == "fluorescence" else None
        self._tail_nm = (
            (min(emission_nm) + max(emission_nm)) / 2 if emission_nm and len(emission_nm) > 1 else np.inf
        )

    def add(self, frame: Frame) -> None:
        add = {BAND_FRAMES: self._add_band, LINE_FRAMES: self._add_line}[self.image.frame_axes]
        add(frame.header, frame.pixels, -(-self.image.shape[0] // MOST_SUMMED_BANDS))

    def _add_line(self, header: FrameHeader, pixels: np.ndarray, step: int) -> None:
        if self._sum is None:
            self._sum = np.full(self.image.shape[1:], np.nan, np.float32)
        self._sum[header.index] = np.nansum(pixels[::step], axis=0)

    def _add_band(self, header: FrameHeader, pixels: np.ndarray, step: int) -> None:
        # A colour that the light does not reach is all NaN, and would blot out the others.
        if header.usable and header.index % step == 0 and np.isfinite(pixels[::7, ::7]).mean() > 0.5:
            self._sum = pixels if self._sum is None else self._sum + pixels
            if (header.wavelength_nm or 0) >= self._tail_nm:
                self._tail = pixels if self._tail is None else self._tail + pixels

    def pictures(self) -> list[Picture]:
        """Gives the pictures to align by: the whole sum, then any of the longer wavelengths alone.

        A label such as GFP outshines the tissue's own detail, which a spectral scan's longer half still
        shows.
        """
        return [self.picture(), *([] if self._tail is None else [Picture(self._tail)])]

    def picture(self) -> Picture:
        return Picture(np.full(self.image.shape[1:], np.nan, np.float32) if self._sum is None else self._sum)


class Overlay:
    """Registers a scan's later images to its first.

    An image is aligned when it ends or, if its bands are waited for, once the first few have come.
    """

    def __init__(self, description: ScanDescription, known: Mapping[str, Alignment]) -> None:
        self.alignments = dict(known)
        """By image, for all but the first."""
        self._description = description
        self._first = description.image()
        self._reference = ReferenceImage(self._first.calibrated())
        self._fixed: Picture | None = None

    def start(self, image: ImageDescription, wanted: bool) -> None:
        self._name, self._wanted = image.name, wanted
        self._summed = self._reference if image.name == self._first.name else ReferenceImage(image)
        self._held: list[Frame] = []

    def push(self, frame: Frame) -> list[Frame]:
        """Takes a frame, and gives the bands that can now be put on the first image's pixels.

        It gives none unless the image is wanted.
        """
        if self._name not in self.alignments and len(self._description.images) > 1:
            self._summed.add(frame)
        if not self._wanted:
            return []
        if self._name == self._first.name:
            return [frame]
        self._held.append(frame)
        return self.finish() if self._name in self.alignments or len(self._held) == MOST_HELD_BANDS else []

    def finish(self) -> list[Frame]:
        if self._name == self._first.name:
            return []
        if self._name not in self.alignments:
            self.alignments[self._name] = self._align(self._summed)
        held, self._held = self._held, []
        return [moved(frame, self.alignments[self._name], self._first) for frame in held]

    def _align(self, summed: ReferenceImage) -> Alignment:
        first, other = (_acquisition(self._description, each.name) for each in (self._first, summed.image))
        # A slide is clamped to its stage, which repeats its steps.
        same = ("camera", "lines")
        if (
            first
            and other
            and first.lines
            and all(getattr(first, key) == getattr(other, key) for key in same)
            and (first.settings.crop, first.settings.binning) == (other.settings.crop, other.settings.binning)
        ):
            return Alignment(method="same-sweep", transform=IDENTITY)
        self._fixed = self._fixed or self._reference.picture()
        found = [
            align(self._description, self._first, self._fixed, summed.image, picture)
            for picture in summed.pictures()
        ]
        return min(found, key=lambda each: np.inf if each.error_px is None else each.error_px)


def align(
    description: ScanDescription,
    first: ImageDescription,
    fixed: Picture,
    other: ImageDescription,
    moving: Picture,
) -> Alignment:
    """Aligns two images by mutual information.

    It starts from what the scan says about the size of their pixels.
    """
    scale = None
    taken = [each for image in (first, other) if (each := _acquisition(description, image.name))]
    if len(taken) == 2 and taken[0].camera == taken[1].camera:
        scale = taken[0].settings.binning / taken[1].settings.binning
    guesses = [same_field(fixed, moving, scale)]
    if first.pixel_size_um and other.pixel_size_um:
        down, across = np.divide(first.pixel_size_um, other.pixel_size_um)
        guesses.insert(0, same_field(fixed, moving, across, down))
    return match(fixed, moving, guesses)


def moved(frame: Frame, alignment: Alignment, onto: ImageDescription) -> Frame:
    """Warps a frame onto the pixels of `onto`.

    Its header's transform then takes that image's x, y to the raw frame's.
    """
    header = frame.header
    if alignment.transform is None or not header.usable:
        return Frame(header.replace(usable=False, transform=None), frame.pixels)
    between = square(alignment.transform)
    transform = as_affine(square(header.transform or IDENTITY) @ between)
    return Frame(header.replace(transform=transform), warp_onto(frame.pixels, between, onto.shape[1:]))


def _acquisition(description: ScanDescription, name: str) -> Acquisition | None:
    acquisitions = description.plan.acquisitions if description.plan else ()
    return next((each for each in acquisitions if each.name == name), None)
