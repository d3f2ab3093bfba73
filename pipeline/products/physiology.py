"""The stage that turns reflectance into maps of oxygen saturation and other tissue parameters."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated

from pydantic import Field

from ...protocols.base import UserConfig
from ...protocols.data.cube import References
from ...protocols.data.image import ImageDescription
from ...protocols.display import thinning
from ...protocols.frames import Finding, Frame
from ...protocols.products import Product, ProductHeader
from ..physiology.inverse import PARAMETERS, STEPS, Inverse, fit_inverse
from ..physiology.planes import Planes, group_bands
from ..physiology.tissue import LONGEST_NM, SHORTEST_NM, Band
from ..stage import Output, Stage

MAP_NAMES = [each.name + ending for each in PARAMETERS for ending in ("", "_sd")]
LEAST_BANDS = 3
# Provisional maps come after these shares of the frames.
CHECKPOINTS = (0.35, 0.5, 0.75)
PROVISIONAL_STEPS = STEPS // 4
# No tissue, nor a white target beside it, fills half of a view with more.
BRIGHTEST = 1.5

Width = Annotated[float, Field(gt=0, le=150)]

_fitter = ThreadPoolExecutor(1, "physiology")


def band_widths(bands: int, stated: float | Sequence[float | None] | None) -> Sequence[float | None]:
    return stated if isinstance(stated, Sequence) else [stated] * bands


def why_unsuited(image: ImageDescription, widths_nm: Sequence[float | None]) -> str | None:
    if image.mode not in (None, "reflectance"):
        return f"it holds {image.mode}, not reflectance"
    if not image.wavelengths_nm:
        return "its bands have no wavelengths"
    if len(group_bands(image.wavelengths_nm)) < LEAST_BANDS:
        return f"it needs {LEAST_BANDS} bands from {SHORTEST_NM} to {LONGEST_NM} nm, at least 9 nm apart"
    if len(widths_nm) != image.shape[0]:
        return f"it has {image.shape[0]} bands, and {len(widths_nm)} widths are given"
    return None


class Physiology(Stage):
    """Gives each parameter as a product, and its standard deviation as NAME_sd.

    The inverse is fitted on another thread, and no frame waits for it.
    """

    topic = "physiology"
    takes_joined = True
    only_observes = True

    class Options(UserConfig):  # pyright: ignore[reportIncompatibleVariableOverride]
        bandwidth_nm: Width | tuple[Width, ...] | None = None
        """Full width at half maximum, for all bands or for each, in place of what the image says."""
        provisional: bool = True

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image, self._planes = image, None
        widths_nm = band_widths(image.shape[0], self.options.bandwidth_nm or image.widths_nm)
        self.shortfall = why_unsuited(image, widths_nm)
        """Why the last image gave no maps, if it gave none."""
        if self.shortfall:
            return
        self._planes = planes = Planes(image, widths_nm)
        self._fits: dict[tuple[tuple[Band, ...], int], Future[Inverse]] = {}
        self._whole = tuple(planes.planned(image.frame_count).values())
        shares = CHECKPOINTS if self.options.provisional else ()
        self._checkpoints = sorted({round(share * image.frame_count) for share in shares})
        for frames in (*self._checkpoints, image.frame_count):
            if len(planned := planes.planned(frames)) >= LEAST_BANDS:
                self._fit(planned)

    def push(self, frame: Frame) -> Iterator[Output]:
        if not (self._planes and frame.header.usable):
            return
        self._planes.add(frame)
        if frame.header.index + 1 == self._image.frame_count:
            return
        for frames in reversed([each for each in self._checkpoints if each <= frame.header.index + 1]):
            usable = self._planes.usable(frames)
            if len(usable) >= LEAST_BANDS and (fit := self._fit(usable)).done():
                self._checkpoints = [each for each in self._checkpoints if each > frames]
                yield from self._products(self._planes, usable, fit.result(), provisional=True)
                return

    def finish(self) -> Iterator[Output]:
        planes, self._planes = self._planes, None
        if planes:
            usable = planes.usable(self._image.frame_count)
            self.shortfall = _why_unusable(planes, usable)
            bands = None if self.shortfall else tuple(usable.values())
            for each, fit in self._fits.items():
                if each != (bands, STEPS):
                    fit.cancel()
            if bands:
                yield from self._products(
                    planes, usable, self._fit(usable, STEPS).result(), provisional=False
                )
        outcome = f"none, since {self.shortfall}." if self.shortfall else "stored as the scan's products."
        yield Finding(acquisition=self._image.name, name=self.topic, value=outcome)

    def _fit(self, planes: dict[int, Band], steps: int | None = None) -> Future[Inverse]:
        """Starts a fit, or finds it under way. Unless told, it is rough for a part of the image's bands."""
        bands = tuple(planes.values())
        key = bands, steps or (STEPS if bands == self._whole else PROVISIONAL_STEPS)
        if key not in self._fits:
            self._fits[key] = _fitter.submit(fit_inverse, *key)
        return self._fits[key]

    def _products(
        self, planes: Planes, usable: dict[int, Band], inverse: Inverse, provisional: bool
    ) -> Iterator[Product]:
        step = thinning(self._image.shape) if provisional else 1
        values = planes.values(list(usable), step)
        maps = inverse.estimate(values.reshape(len(values), -1)).reshape(2, -1, *values.shape[1:])
        facts = {"bands_used": sum(len(band.centres_nm) for band in usable.values())}
        for each, *pair in zip(PARAMETERS, *maps, strict=True):
            for name, plane in zip((each.name, f"{each.name}_sd"), pair, strict=True):
                header = ProductHeader(name=name, unit=each.unit, provisional=provisional, reduction=step)
                yield Product(header.replace(attributes=facts), plane)


def _why_unusable(planes: Planes, usable: dict[int, Band]) -> str | None:
    if len(usable) < LEAST_BANDS:
        return f"fewer than {LEAST_BANDS} of its bands were taken, lit and aligned"
    if (typical := planes.median(max(usable))) > BRIGHTEST:
        return f"its values are about {typical:.4g}, so they are not reflectance from 0 to 1"
    return None
