"""Simulated scans without a bench: the same optics and sensors, rendered on demand."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ..protocols.data.cube import Dark
from ..protocols.data.image import ImageDescription
from ..protocols.errors import InputError
from ..protocols.frames import Frame, FrameHeader
from ..protocols.plan import Acquisition
from .cameras.sensor import COLOUR_ICX285, EMCCD, EMCCD_CLIP_FRACTION, FULL_WELL, PLAIN, Ccd, Electronics
from .lighting import Lighting
from .optics import wheels
from .optics.render import STILL, WHITE_REFLECTANCE, Renderer
from .optics.spectra import OPEN, XENON, Beam, Optic, filter_transmission, usual_source
from .optics.spectrograph import FIRST_ROW_UM, MAGNIFICATION, PIXEL_UM, Spectrograph
from .phantom import Grade, make_mucosa, usual_grade
from .records import Fault
from .scenes.canvas import FULL_SHAPE, Canvas, lesion_and_normal
from .scenes.deformation import Deformation, true_field
from .scenes.motion import Motion
from .scenes.scene import Scene
from .section import SLIDE_TRANSMITTANCE

_BETWEEN_FRAMES_MS = 50.0
_BETWEEN_IMAGES_S = 1.2
_FILL = 0.73
_MAX_EXPOSURE_MS = 1000.0
_BLANK_FRAMES = 16
_SUBJECT, _WHITE, _MOTION, _BLANK = range(4)
_LAMPS = ("xenon", "infrared")
_OFFLINE_FAULTS = {"lamp_change": _LAMPS} | dict.fromkeys(
    ("shadow", "passing_shadow", "distance"), ("subject",)
)


class _RawImage(ABC):
    """Raw, well-exposed frames, and their references. A frame is the same whenever it is read."""

    name = "simulated cube"
    image: ImageDescription
    exposures_ms: list[float]

    def __init__(self, scene: Scene, sensor: Ccd, seed: int, electronics: Electronics = PLAIN) -> None:
        self.scene = scene
        self._sensor, self._seed, self._electronics = sensor, seed, electronics

    @property
    def references(self) -> Self:
        return self

    def frames(self) -> Iterator[Frame]:
        return map(self.frame, range(self.image.frame_count))

    def frame(self, index: int) -> Frame:
        return self._expose(self.scene, index, self.exposures_ms[index], _SUBJECT)

    def band(self, index: int) -> np.ndarray:
        return self.frame(index).pixels

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return np.array([frame.pixels[y, x] for frame in self.frames()])

    def dark(self, index: int) -> Dark:
        return self._dark

    def white(self, index: int) -> Frame | None:
        return None

    def blank(self, index: int) -> Frame | None:
        return None

    def wavelengths_nm(self) -> np.ndarray | None:
        return None

    @cached_property
    def _dark(self) -> Dark:
        return self._sensor.dark(self._electronics)

    @abstractmethod
    def _electrons(self, target: Scene | float, index: int, exposure_ms: float) -> np.ndarray: ...

    @abstractmethod
    def _place(self, index: int) -> dict[str, Any]: ...

    def _expose(self, target: Scene | float, index: int, exposure_ms: float, stream: int) -> Frame:
        header = FrameHeader(
            number=index,
            acquisition=self.image.name,
            index=index,
            requested_exposure_ms=exposure_ms,
            exposure_ms=exposure_ms,
            gain=self._electronics.em_gain,
            **self._place(index),
        )
        electrons = self._electrons(target, index, exposure_ms)
        noise = np.random.default_rng((self._seed, stream, index))
        return Frame(header, self._sensor.read_out(electrons, exposure_ms, noise, None, self._electronics))


class _FieldImage(_RawImage):
    """Frames of the whole field, one for each beam."""

    transforms: np.ndarray
    """The true 2x3 matrix of each band, taking the scene's x, y to that band's."""

    def __init__(self, scene: Scene, sensor: Ccd, seed: int, beams: Sequence[Beam], **image: Any) -> None:
        super().__init__(scene, sensor, seed)
        self._beams, self._renderer = beams, Renderer(sensor)
        self.image = ImageDescription(
            shape=(len(beams), *scene.shape),
            dtype="uint16",
            saturation=sensor.saturation,
            bayer=sensor.chip.bayer,
            white_reflectance=(WHITE_REFLECTANCE,) * len(beams) if image["mode"] == "reflectance" else None,
            **image,
        )
        small = scene.subsampled(max(1, max(scene.shape) // 80))
        meter = Renderer(Ccd(small.shape, chip=sensor.chip))
        self.exposures_ms = [
            _exposure_ms(np.percentile(meter.electrons(small, [beam])[~small.glare], 99.5)) for beam in beams
        ]

    def white(self, index: int) -> Frame | None:
        if self.image.mode != "reflectance":
            return None
        beam = self._beams[index]
        rate = (beam.incident * beam.optic.after * self._sensor.chip.efficiency).sum(axis=1).max()
        return self._expose(WHITE_REFLECTANCE, index, _exposure_ms(WHITE_REFLECTANCE * rate), _WHITE)

    def reflectance(self, index: int) -> np.ndarray:
        """What perfect calibration and registration would give for this band, without glare."""
        return self._renderer.reflectance(self.scene, self._beams[index])

    def _electrons(self, target: Scene | float, index: int, exposure_ms: float) -> np.ndarray:
        beams = [self._beams[index].times(exposure_ms)]
        return self._renderer.electrons(target, beams, self.transforms[index], self._shifts(index))

    def _shifts(self, index: int) -> np.ndarray | None:
        return None

    def _place(self, index: int) -> dict[str, Any]:
        return {"wavelength_nm": self.image.wavelengths_nm and self.image.wavelengths_nm[index]}


class SimulatedCube(_FieldImage):
    """A scan on the `lctf` rig. Its first band sees the scene where it lies."""

    def __init__(
        self,
        scene: Scene,
        wavelengths_nm: Sequence[float] | np.ndarray,
        seed: int = 0,
        moving: bool = True,
        mode: Literal["reflectance", "fluorescence"] = "reflectance",
        deformation_px: float = 0.0,
        faults: Sequence[Fault] = (),
    ) -> None:
        """Sets up a scan of the scene at these wavelengths.

        `faults` are a bench's faults of light, the room's aside. They count bands, and spare whites.
        """
        for fault in faults:
            if fault.kind not in _OFFLINE_FAULTS or fault.device not in (None, *_OFFLINE_FAULTS[fault.kind]):
                raise InputError(
                    f"A simulated cube's faults are {', '.join(_OFFLINE_FAULTS)}, and its lamps "
                    f"{' and '.join(_LAMPS)}: '{fault.kind}' of '{fault.device}' needs a bench."
                )
        bands = tuple(float(nm) for nm in wavelengths_nm)
        excited = mode == "fluorescence"
        glass = wheels.in_the_way(wheels.LCTF, wheels.GFP_WHEELS) if excited else OPEN
        beams = [
            Beam(XENON if excited else usual_source(nm), glass * Optic(after=filter_transmission(nm)))
            for nm in bands
        ]
        super().__init__(scene, Ccd(scene.shape), seed, beams, name=mode, mode=mode, wavelengths_nm=bands)
        starts_ms = np.cumsum([0, *(ms + _BETWEEN_FRAMES_MS for ms in self.exposures_ms[:-1])])
        motion = Motion(scene.shape, (seed, _MOTION))
        self.transforms = np.stack([motion.pose(ms / 1000) if moving else STILL for ms in starts_ms])
        self._lighting = [
            Lighting.of((index + 1 - each.after, each.device or _LAMPS[0], each) for each in faults)
            for index in range(len(bands))
        ]
        for pose, lighting in zip(self.transforms, self._lighting, strict=True):
            pose[:] = lighting.magnified(pose, scene.shape)
        self._starts_s = starts_ms / 1000
        key = (seed, _MOTION, 1)
        self._deformation = Deformation(scene.shape, deformation_px, key) if deformation_px else None

    def field(self, index: int) -> np.ndarray:
        """Rows, columns, 2: the true x, y shift from each pixel of the scene to its place in this band."""
        shifts = self._shifts(index)
        rigid = np.zeros((*self.scene.shape, 2), np.float32)
        return true_field(self.transforms[index], rigid if shifts is None else shifts)

    def _electrons(self, target: Scene | float, index: int, exposure_ms: float) -> np.ndarray:
        electrons, lighting = super()._electrons(target, index, exposure_ms), self._lighting[index]
        if isinstance(target, Scene):
            lamp = _LAMPS[self._beams[index].source != XENON]
            electrons *= lighting.lamp_gains.get(lamp, 1.0) * lighting.share_of_light(electrons.shape)
        return electrons

    def _shifts(self, index: int) -> np.ndarray | None:
        return self._deformation.shifts(self._starts_s[index]) if self._deformation and index else None


class PushbroomCube(_RawImage):
    """A fluorescence scan on the `pushbroom` rig, with a line for each row of the scene."""

    def __init__(
        self,
        scene: Scene,
        bands: int = 1000,
        seed: int = 0,
        excitation: Literal["330-385", "470-490"] = "330-385",
        em_gain: float = 50.0,
    ) -> None:
        rows, columns = scene.shape
        sensor = Ccd((bands, columns), 16, EMCCD_CLIP_FRACTION, EMCCD)
        super().__init__(scene, sensor, seed, Electronics(em_gain=em_gain, temperature_c=-70))
        self._spectrograph = Spectrograph(sensor)
        self._beam = Beam(XENON, wheels.PUSHBROOM["excitation"][excitation])
        self.image = ImageDescription(
            name="fluorescence",
            mode="fluorescence",
            sweep="lines",
            shape=(bands, rows, columns),
            dtype="uint16",
            wavelengths_nm=tuple(self.wavelengths_nm()[:, columns // 2].tolist()),
            pixel_size_um=(PIXEL_UM / MAGNIFICATION, PIXEL_UM / MAGNIFICATION),
            saturation=sensor.saturation,
        )
        brightest = max(self._electrons(scene, row, 1).max() for row in range(0, rows, max(1, rows // 16)))
        self.exposures_ms = [_exposure_ms(brightest * em_gain, 0.6 * EMCCD.full_scale)] * rows

    def band(self, index: int) -> np.ndarray:
        return np.stack([frame.pixels[index].copy() for frame in self.frames()])

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return self.frame(y).pixels[:, x]

    def blank(self, index: int) -> Frame:
        return self._blank

    def wavelengths_nm(self) -> np.ndarray:
        """The true wavelength of each of the sensor's pixels."""
        return self._spectrograph.wavelengths_nm

    @cached_property
    def _blank(self) -> Frame:
        streams = range(_BLANK, _BLANK + _BLANK_FRAMES)
        frames = [self._expose(SLIDE_TRANSMITTANCE, 0, self.exposures_ms[0], stream) for stream in streams]
        mean = np.stack([frame.pixels for frame in frames]).mean(axis=0)
        return Frame(frames[0].header, np.asarray(mean, np.float32))

    def _electrons(self, target: Scene | float, index: int, exposure_ms: float) -> np.ndarray:
        position_um = self._place(index)["position_um"]
        return self._spectrograph.electrons(target, [self._beam.times(exposure_ms)], [position_um], True)

    def _place(self, index: int) -> dict[str, Any]:
        return {"position_um": FIRST_ROW_UM + index * PIXEL_UM}


class WidefieldImage(_FieldImage):
    """One colour mosaic of the `widefield` rig."""

    def __init__(self, scene: Scene, acquisition: Acquisition, pose: np.ndarray, seed: int) -> None:
        beam = Beam(XENON, wheels.in_the_way(wheels.WIDEFIELD, acquisition.wheels))
        sensor = Ccd(scene.shape, chip=COLOUR_ICX285)
        super().__init__(scene, sensor, seed, [beam], name=acquisition.name, mode=acquisition.mode)
        self.transforms = pose[None]


class WidefieldSubject:
    """The nine image types of one site, by name. Another seed is a repeat of the same site."""

    def __init__(
        self,
        subject: int,
        shape: tuple[int, int] = FULL_SHAPE,
        grade: Grade | None = None,
        seed: int = 0,
        moving: bool = True,
    ) -> None:
        self.grade: Grade = grade or usual_grade(subject)
        self.scene = make_mucosa(subject, shape, self.grade)
        motion, kinds = Motion(shape, (seed, subject, _MOTION)), wheels.WIDEFIELD_IMAGES
        seeds = np.random.default_rng((seed, subject)).integers(2**31, size=len(kinds)).tolist()
        self.images = {
            kind.name: WidefieldImage(
                self.scene, kind, motion.pose(count * _BETWEEN_IMAGES_S) if moving else STILL, seeds[count]
            )
            for count, kind in enumerate(kinds)
        }
        self.lesion, self.normal = lesion_and_normal(Canvas(subject, shape))
        """On the white-light image."""


def _exposure_ms(electrons_per_ms: float | np.floating, wanted: float = _FILL * FULL_WELL) -> float:
    return round(wanted / max(float(electrons_per_ms), wanted / _MAX_EXPOSURE_MS), 2)
