"""What is taken for one acquisition: the subject, a white or a dark."""

from collections.abc import Generator
from pathlib import Path
from typing import ClassVar

import numpy as np

from ...drivers.interfaces import Target
from ...protocols.errors import BandloomError
from ...protocols.frames import Frame, FrameHeader
from ...protocols.image import ImageDescription
from ...protocols.scan import Kind, ReferenceKind
from . import matching
from .exposure import Exposure
from .meter import Meter
from .route import Route, configure
from .sequencer import Sequencer

DIMMEST_WHITE = 0.1
SHORT_DARK_FRAMES = 16
LONG_DARK_FRAMES = 4
LONG_DARK_MS = 1000.0
# Of an unbinned pixel's range, each second. Dark current stays well below this even in an uncooled camera.
BRIGHTEST_DARK = 0.02


class Take:
    """Making one checks all that can be checked without light."""

    target: ClassVar[Target]

    def __init__(self, route: Route, references: Path) -> None:
        self.route = route
        self.image: ImageDescription = route.image
        self.steps = route.steps
        """Those still to take."""
        self.matches: dict[ReferenceKind, matching.Match] = {}

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        raise NotImplementedError


class SubjectTake(Take):
    target = "subject"

    def __init__(self, route: Route, references: Path) -> None:
        super().__init__(route, references)
        self.matches = {kind: matching.find(references, kind, route) for kind in matching.needed(route)}
        offset = float(np.median(self.matches["dark"].cube.band(0)[::4, ::4]))
        meter = Meter(route.sensor.shape, route.sensor.saturation, offset)
        self._exposure = Exposure(meter, route.exposure_limits_ms, self._white_brightness())

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        return sequencer.sweep(self.route, self.steps, self._exposure)

    def _white_brightness(self) -> dict[float, float]:
        if "white" not in self.matches:
            return {}
        white = self.matches["white"]
        headers = white.cube.headers
        return {
            step.wavelength_nm: (headers[index].level or 0) / (headers[index].exposure_ms or 1)
            for step, index in zip(self.route.steps, white.indices, strict=True)
        }


class WhiteTake(Take):
    """Always exposed automatically: an exposure that suits the subject would clip on the target."""

    target = "white"

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        route = self.route
        shortest = route.camera_spec.min_exposure_ms
        configure(sequencer.instrument, route.camera, route.acquisition)
        offset = float(np.median(sequencer.unlit(route, shortest)[0]))
        limits = shortest, max(route.acquisition.max_exposure_ms, route.exposure_limits_ms[1])
        exposure = Exposure(Meter(route.sensor.shape, route.sensor.saturation, offset), limits, {})
        for frame in sequencer.sweep(route, route.steps, exposure, sequencer.instrument.rig.white_frames):
            _check_white(frame.header)
            yield frame


def _check_white(header: FrameHeader) -> None:
    band = f"The white reference at {header.wavelength_nm:g} nm"
    assert header.level is not None
    if header.level >= 1:
        raise BandloomError(f"{band} is clipped even at {header.exposure_ms:g} ms: dim the light.")
    if header.level < DIMMEST_WHITE:
        raise BandloomError(
            f"{band} is too dim, {header.level:.0%} of the range at {header.exposure_ms:g} ms: check that "
            f"lamp '{header.lamp}' is on and the target is in place, or raise max_exposure_ms."
        )


class DarkTake(Take):
    """An offset and a rate for each pixel, from which any exposure's dark follows."""

    target = "cap"

    def __init__(self, route: Route, references: Path) -> None:
        super().__init__(route, references)
        self.image = ImageDescription(name=route.image.name, shape=(2, *route.sensor.shape), dtype="float32")

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        route = self.route
        configure(sequencer.instrument, route.camera, route.acquisition)
        short, short_ms = self._mean(sequencer, route.camera_spec.min_exposure_ms, SHORT_DARK_FRAMES)
        long, long_ms = self._mean(
            sequencer, max(LONG_DARK_MS, route.exposure_limits_ms[1]), LONG_DARK_FRAMES
        )
        rate = (long - short) / np.float32(long_ms - short_ms)
        brightest = BRIGHTEST_DARK * route.sensor.saturation * route.acquisition.settings.binning**2 / 1000
        if np.median(rate) > brightest or np.median(long) >= route.sensor.saturation:
            raise BandloomError(f"Camera '{route.camera}' sees light during the dark reference: cover it.")
        for index, pixels in enumerate((short - rate * np.float32(short_ms), rate)):
            yield Frame(FrameHeader(number=0, acquisition=self.image.name, index=index), pixels)

    def _mean(self, sequencer: Sequencer, exposure_ms: float, count: int) -> tuple[np.ndarray, float]:
        total, read_back_ms = np.zeros(self.route.sensor.shape, np.float32), exposure_ms
        for _ in range(count):
            pixels, read_back_ms = sequencer.unlit(self.route, exposure_ms)
            total += pixels
        return total / count, read_back_ms


TAKES: dict[Kind, type[Take]] = {"scan": SubjectTake, "white": WhiteTake, "dark": DarkTake}
