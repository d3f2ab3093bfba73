"""The state of a running bench. Each public method is a command that a link may call."""

import itertools
import threading
import time
import zlib
from collections import deque
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt

from ..protocols.clock import sleep_until
from ..protocols.errors import BandloomError, InputError
from ..protocols.frames import Affine
from ..protocols.scan import Target
from .cameras.camera_model import CameraModel, Request
from .cameras.sensor import Electronics, Window
from .injection import Faults
from .lighting import Lighting
from .optics.render import Renderer, chain
from .optics.spectra import GRID_NM, ROOM, Beam
from .optics.spectrograph import Spectrograph
from .phantom import CLASS_NAMES, make_phantom, make_varied_phantom
from .records import BenchConfig, Exposure, Fault, FrameFault, PathState
from .rigs.base import LightPath
from .rigs.description import describe
from .rigs.registry import model_of
from .scenes.sample_stage import SampleStage, View

_LOGGED_EXPOSURES = 100_000
_WHEEL_CHANGE_S = 1.0
# Of the readout. A move's command comes as the exposure ends, and no real camera takes a filter's processor.
_RENDER_AFTER = 0.1

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class _Begun:
    ticket: int
    start: float
    end: float
    exposure_ms: float
    window: Window
    electronics: Electronics
    view: View
    lighting: Lighting
    faults: set[str]


class BenchState:
    """Runs the rig, its subject and its faults, and keeps the truth about each frame."""

    def __init__(self, config: BenchConfig, port: int) -> None:
        self._config = config
        kind = model_of(config)
        if config.varied and kind.phantom is not make_phantom:
            raise InputError(
                f"The simulated {config.rig} rig does not image skin, and has no varied phantom."
            )
        phantom = make_varied_phantom if config.varied else kind.phantom
        self._sample_stage = SampleStage(
            config, lambda subject: phantom(subject, config.sensor_shape), kind.holds_slides
        )
        self._rig = kind(config, self._sample_stage.scene.shape, port)
        self._faults = Faults(self._rig)
        self._room_light = config.room_light
        self._lock = threading.Lock()
        self._tickets = itertools.count()
        self._begun: dict[str, _Begun] = {}
        self._wheels_last_lit: dict[str, str | None] | None = None
        self._exposures: deque[Exposure] = deque(maxlen=_LOGGED_EXPOSURES)
        # Makes the noise banks now, so that the first frame is on time.
        for model in self._rig.cameras.values():
            model.sensor.read_out(np.zeros(model.sensor.shape, np.float32), 0, np.random.default_rng(0))
        for fault in config.faults:
            self.inject(fault)

    def rig(self) -> dict[str, Any]:
        return describe(self._rig).model_dump(mode="json")

    def set_time_scale(self, scale: Amount) -> None:
        self._rig.set_time_scale(scale)

    def set_subject(self, subject: NonNegativeInt, seed: NonNegativeInt | None) -> None:
        with self._lock:
            self._sample_stage.set_subject(subject, seed)
            self._wheels_last_lit = None

    def choose(self, subject: NonNegativeInt) -> None:
        if self._config.scene:
            raise InputError("The simulated bench replays a scene, and has no other subjects.")
        self.set_subject(subject, None)

    def set_room_light(self, level: Amount) -> None:
        self._room_light = level

    def present(self, target: Target) -> None:
        with self._lock:
            self._sample_stage.present(target)

    def dim(self, lamp: str, level: Annotated[float, Field(ge=0, le=1)] | None) -> float:
        output = self._rig.lamps[lamp].output
        if level is not None:
            output.record(time.perf_counter(), level)
        return output.latest

    def inject(self, fault: Fault) -> None:
        with self._lock:
            self._faults.inject(fault)

    def clear_faults(self) -> None:
        with self._lock:
            self._faults.clear()

    def open_shutters(self) -> list[str]:
        return sorted(self._rig.open_shutters(time.perf_counter()))

    def light_log(self) -> list[dict[str, Any]]:
        return [move.model_dump() for move in self._rig.shutter_moves()]

    def frame_count(self) -> int:
        return self._faults.frames

    def exposures(self) -> list[dict[str, Any]]:
        return [exposure.model_dump() for exposure in self._exposures.copy()]

    def truth(self, camera: str | None) -> np.ndarray:
        scene = self._sample_stage.scene
        return np.stack([self._placed(camera, scene.labels), self._placed(camera, scene.specular) > 0])

    def field(self, pose: Affine, seconds: float) -> np.ndarray:
        return self._sample_stage.field(np.array(pose), seconds)

    def class_names(self) -> tuple[str, ...]:
        return CLASS_NAMES

    def regions(self) -> np.ndarray:
        """Labels regions as a clinician would draw them: 1 well within the lesion, 2 well clear of it."""
        scene = self._sample_stage.scene
        labels = np.zeros(scene.shape, np.uint8)
        if not self._config.scene:
            for value, region in enumerate(self._rig.regions(self._sample_stage.subject), 1):
                cv2.fillPoly(labels, [np.rint(region.outline).astype(np.int32)], value)
        return self._placed(None, labels)

    def region_names(self) -> tuple[str, str]:
        return self._rig.diagnosis(self._sample_stage.subject), "reference"

    def reflectance(
        self, wavelength_nm: Annotated[float, Field(ge=GRID_NM[0], le=GRID_NM[-1])], camera: str | None
    ) -> np.ndarray:
        optics = self._camera(camera).optics
        if isinstance(optics, Spectrograph):
            return optics.reflectance(self._sample_stage.scene, wavelength_nm)
        beam = self._rig.ideal_beam(camera or next(iter(self._rig.cameras)), wavelength_nm)
        return optics.reflectance(self._sample_stage.scene, beam)

    def fluorophores(self) -> tuple[str, ...]:
        return self._sample_stage.scene.glow.names

    def fluorophore_maps(self, camera: str | None) -> np.ndarray:
        return np.stack([self._placed(camera, amount) for amount in self._sample_stage.scene.glow.maps])

    def wavelength_map(self) -> np.ndarray:
        if not isinstance(optics := self._camera(None).optics, Spectrograph):
            raise InputError(f"The simulated {self._config.name} rig has no spectrograph.")
        return optics.wavelengths_nm

    def camera_transform(self, source: str, target: str) -> np.ndarray:
        first, second = self._camera(source).optics, self._camera(target).optics
        if not (isinstance(first, Renderer) and isinstance(second, Renderer)):
            return np.eye(2, 3)
        return chain(cv2.invertAffineTransform(first.placement), second.placement)

    def describe_camera(self, camera: str) -> dict[str, Any]:
        model = self._camera(camera)
        return {
            "shape": model.sensor.shape,
            "bit_depth": model.sensor.bit_depth,
            "early_snap": model.early_snap,
            "family": model.family,
            "resets": model.resets,
        }

    def sync_camera(self, camera: str, set_point_c: float | None, em_gain: float) -> tuple[int, float]:
        model = self._camera(camera)
        with self._lock:
            temperature_c = model.temperature_c(self._rig.time_scale)
            model.set_point_c = set_point_c
            model.set_em_gain(em_gain, self._rig.time_scale)
        return model.resets, temperature_c

    def begin_exposure(self, camera: str, request: Request) -> dict[str, Any]:
        """Starts an exposure.

        The camera's own timestamp counts: when this runs has no bearing on what the frame shows.
        """
        config, scale, model = self._config, self._rig.time_scale, self._camera(camera)
        with self._lock:
            if request.resets == model.resets and model.struck_by("camera_reset"):
                model.resets += 1
            if request.resets != model.resets:
                return {"outcome": "reset"}
            self._faults.frames += 1
            faults = model.struck_by(*(kind for kind in get_args(FrameFault) if kind != "camera_reset"))
            if "hung_camera" in faults:
                self._faults.start_due()
                return {"outcome": "hung"}
            exposure_ms, electronics = model.applied(request, config.stale_frames, scale)
            latency = model.lasting.get("late_exposure", config.snap_latency_ms) / 1000 * scale
            start = request.start + latency
            end = start + exposure_ms / 1000 * scale
            view = self._view(camera, self._rig.light_path(camera, start, start).state, exposure_ms)
            ticket, lighting = next(self._tickets), self._faults.light()
            lighting.room += self._room_light
            if view.target == "subject":
                view = replace(view, pose=lighting.magnified(view.pose, self._sample_stage.scene.shape))
            self._begun[camera] = _Begun(
                ticket, start, end, exposure_ms, request.window, electronics, view, lighting, faults
            )
        ready = end + config.readout_ms / 1000 * scale
        return {"outcome": "begun", "ticket": ticket, "returns": end - latency, "ready": ready}

    def read_frame(self, camera: str, ticket: int) -> np.ndarray:
        """Renders the frame, while the camera waits out its readout."""
        begun, model = self._begun[camera], self._camera(camera)
        if begun.ticket != ticket:
            raise BandloomError(f"{camera}: another program is using this simulated camera.")
        sleep_until(begun.end)
        path = self._rig.light_path(camera, begun.start, begun.end)
        if self._config.triggered and camera in self._rig.filters and "lost_pulse" not in begun.faults:
            # Stamped with the exposure's end, however late this thread is.
            for _ in range(1 + ("doubled_pulse" in begun.faults)):
                self._rig.filters[camera].firmware.pulse(begun.end)
        with self._lock:
            self._faults.start_due()
        sleep_until(begun.end + _RENDER_AFTER * self._config.readout_ms / 1000 * self._rig.time_scale)
        pixels = self._render(model, begun, path)
        previous, dropped = model.last_pixels, "dropped_frame" in begun.faults
        fits = previous is not None and (previous.shape, previous.dtype) == (pixels.shape, pixels.dtype)
        repeated = fits and "repeated_frame" in begun.faults
        exposure = Exposure(
            **dict(path.state),
            camera=camera,
            time=begun.start,
            end_time=begun.end,
            exposure_ms=begun.exposure_ms,
            em_gain=begun.electronics.em_gain,
            target=begun.view.target,
            pose=begun.view.pose.tolist(),
            subject_seconds=begun.view.seconds,
            room_light=begun.lighting.room,
            lamp_gains=begun.lighting.lamp_gains,
            crc32=zlib.crc32(pixels.data),
            delivered=not (dropped or repeated),
        )
        self._exposures.append(exposure)
        if dropped:
            raise BandloomError("timed out waiting for the frame")
        model.last_pixels = previous if repeated and previous is not None else pixels
        return model.last_pixels

    def _camera(self, camera: str | None) -> CameraModel:
        cameras = self._rig.cameras
        if camera is not None and camera not in cameras:
            raise InputError(f"The simulated bench has no camera '{camera}'; it has {', '.join(cameras)}.")
        return cameras[camera or next(iter(cameras))]

    def _placed(self, camera: str | None, image: np.ndarray) -> np.ndarray:
        optics = self._camera(camera).optics
        return optics.placed(image) if isinstance(optics, Renderer) else image

    def _view(self, camera: str, path: PathState, exposure_ms: float) -> View:
        seconds = (exposure_ms + max(self._config.readout_ms, self._config.settle_ms)) / 1000
        if path.lamps:
            seconds += _WHEEL_CHANGE_S * (self._wheels_last_lit not in (None, path.wheels))
            self._wheels_last_lit = path.wheels
        return self._sample_stage.view((camera, path.wavelength_nm, path.wheels), bool(path.lamps), seconds)

    def _render(self, model: CameraModel, begun: _Begun, path: LightPath) -> np.ndarray:
        view, optics = begun.view, model.optics
        room = [Beam(ROOM, path.ambient).times(begun.lighting.room)] if begun.lighting.room else []
        gains = {self._rig.lamps[name].source: gain for name, gain in begun.lighting.lamp_gains.items()}
        beams = [beam.times(begun.exposure_ms * gains.get(beam.source, 1)) for beam in (*path.beams, *room)]
        if isinstance(optics, Spectrograph):
            on_slide = view.target in ("subject", "blank")
            electrons = optics.electrons(view.surface, beams, path.positions_um, on_slide)
        else:
            electrons = optics.electrons(view.surface, beams, view.pose, view.shifts())
            if view.target == "subject":
                electrons *= begun.lighting.share_of_light(electrons.shape)
        return model.sensor.read_out(
            electrons, begun.exposure_ms, view.noise, begun.window, begun.electronics
        )
