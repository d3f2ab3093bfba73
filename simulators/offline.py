"""A simulated scan without a bench: the same optics and sensor, rendered on demand."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ..protocols.cube import Dark
from ..protocols.frames import Frame, FrameHeader
from ..protocols.image import ImageDescription
from .motion import Motion
from .optics import filter_transmission, usual_source
from .render import STILL, WHITE_REFLECTANCE, Renderer, calibrated_reflectance, detected
from .scene import Scene
from .sensor import FULL_WELL, Ccd

_BETWEEN_FRAMES_MS = 50.0
_FILL = 0.73
_MAX_EXPOSURE_MS = 1000.0
_SUBJECT, _WHITE, _MOTION = range(3)


class SimulatedCube:
    """Raw, well-exposed frames of a scene, with references. A band is the same whenever it is read."""

    def __init__(
        self, scene: Scene, wavelengths_nm: Sequence[float] | np.ndarray, seed: int = 0, moving: bool = True
    ) -> None:
        self.scene = scene
        self.name = "simulated cube"
        self._seed = seed
        self._wavelengths = tuple(float(nm) for nm in wavelengths_nm)
        self._sensor = Ccd(scene.shape)
        self._renderer = Renderer(self._sensor)
        self.image = ImageDescription(
            name="reflectance",
            mode="reflectance",
            shape=(len(self._wavelengths), *scene.shape),
            dtype="uint16",
            wavelengths_nm=self._wavelengths,
            saturation=self._sensor.saturation,
            white_reflectance=(WHITE_REFLECTANCE,) * len(self._wavelengths),
        )
        self.exposures_ms = self._meter()
        starts_ms = np.cumsum([0, *(ms + _BETWEEN_FRAMES_MS for ms in self.exposures_ms[:-1])])
        motion = Motion(scene.shape, (seed, _MOTION))
        self.transforms = np.stack([motion.pose(ms / 1000) if moving else STILL for ms in starts_ms])
        """The true 2x3 matrix of each band, taking the first band's x, y to that band's."""

    @property
    def references(self) -> "SimulatedCube":
        return self

    def frames(self) -> Iterator[Frame]:
        for index, exposure_ms in enumerate(self.exposures_ms):
            yield Frame(self._header(index, exposure_ms), self.band(index))

    def band(self, index: int) -> np.ndarray:
        return self._expose(self.scene, index, self.exposures_ms[index], _SUBJECT)

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return np.array([frame.pixels[y, x] for frame in self.frames()])

    def dark(self, index: int) -> Dark:
        return self._dark

    def white(self, index: int) -> Frame:
        exposure_ms = _exposure_ms(self._wavelengths[index], WHITE_REFLECTANCE)
        pixels = self._expose(WHITE_REFLECTANCE, index, exposure_ms, _WHITE)
        return Frame(self._header(index, exposure_ms), pixels)

    def reflectance(self, index: int) -> np.ndarray:
        """What perfect calibration and registration would give for this band, without glare."""
        nm = self._wavelengths[index]
        return calibrated_reflectance(self.scene, usual_source(nm), filter_transmission(nm))

    @cached_property
    def _dark(self) -> Dark:
        return Dark(self._sensor.dark_offset, self._sensor.dark_rate)

    def _meter(self) -> list[float]:
        small = self.scene.subsampled(max(1, max(self.scene.shape) // 80))
        return [
            _exposure_ms(nm, np.percentile(small.reflectance(nm) * usual_source(nm).pool(small.shape), 99.5))
            for nm in self._wavelengths
        ]

    def _expose(self, target: Scene | float, index: int, exposure_ms: float, stream: int) -> np.ndarray:
        nm = self._wavelengths[index]
        light = {usual_source(nm): filter_transmission(nm) * exposure_ms}
        electrons = self._renderer.electrons(target, light, self.transforms[index])
        return self._sensor.read_out(
            electrons, exposure_ms, np.random.default_rng((self._seed, stream, index))
        )

    def _header(self, index: int, exposure_ms: float) -> FrameHeader:
        return FrameHeader(
            number=index,
            acquisition=self.image.name,
            index=index,
            wavelength_nm=self._wavelengths[index],
            requested_exposure_ms=exposure_ms,
            exposure_ms=exposure_ms,
        )


def _exposure_ms(nm: float, brightest: float | np.floating) -> float:
    rate = float(brightest * detected(usual_source(nm), filter_transmission(nm)).sum())
    return round(_FILL * FULL_WELL / max(rate, _FILL * FULL_WELL / _MAX_EXPOSURE_MS), 2)
