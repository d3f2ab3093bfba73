"""Connects a rig's devices, and gives each call to them a deadline."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from pydantic import JsonValue

from ...drivers import interfaces
from ...drivers.registry import connect, warm_up_s
from ...protocols.errors import BandloomError, DeviceError
from ...protocols.home import Home
from ...protocols.plan import CameraSettings
from ...protocols.rig import Rig
from ...protocols.rpc.status import DeviceState, Light
from ...protocols.scan import Target
from .initialisations import Initialisations
from .safety.lamps import Lamps
from .safety.shutters import Shutters

# Filters initialise for up to 90 s after power-up, and some cameras and stages are no quicker.
SLOW_DEADLINE_S = 180.0
SETTING_DEADLINE_S = 60.0


class Instrument:
    """Holds the devices, for one thread. Others may only close the light, stop a stage and ask questions."""

    def __init__(self, rig: Rig, home: Home, on_light: Callable[[Light], None] = lambda light: None) -> None:
        self.rig = rig
        self.home = home
        self.controllers: dict[str, interfaces.ShutterController] = {}
        self.supplies: dict[str, interfaces.Lamp] = {}
        self.filters: dict[str, interfaces.TunableFilter] = {}
        self.stages: dict[str, interfaces.LinearStage] = {}
        self.cameras: dict[str, interfaces.Camera] = {}
        self._holders: dict[str, interfaces.SampleChanger] = {}
        self._kinds: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
            "controller": (rig.controllers, self.controllers),
            "lamp": (rig.lamps, self.supplies),
            "filter": (rig.filters, self.filters),
            "stage": (rig.stages, self.stages),
            "camera": (rig.cameras, self.cameras),
            "holder": ({"holder": rig.holder} if rig.holder else {}, self._holders),
        }
        self.lamps = Lamps(rig.lamps, self.supplies, home.root)
        self.initialisations = Initialisations(home.root)
        self.shutters = Shutters(rig, self.controllers, on_light, home.root, self.lamps.unshuttered_w_cm2)
        self.move_seconds: dict[str, float] = {}
        """How long each wheel's and stage's last move took."""
        self._readings: dict[str, dict[str, JsonValue]] = {}
        self._configured: dict[str, tuple[CameraSettings, interfaces.Sensor]] = {}
        self._amplified: set[str] = set()
        self._sensor_shapes: dict[str, tuple[int, int]] = {}
        self._moving_stage: interfaces.LinearStage | None = None
        self._deadline: tuple[str, float] | None = None

    def connect(self) -> None:
        """Connects whatever is not connected, shutters first. Names every device that fails."""
        failures: list[BandloomError] = []
        if self.shutters.light != "closed":
            for name in list(self.controllers):
                self.release(name)
        for kind, (specs, devices) in self._kinds.items():
            for name in [name for name in specs if name not in devices]:
                try:
                    with self.deadline(name, SLOW_DEADLINE_S + warm_up_s(name, specs[name])):
                        devices[name] = connect(name, specs[name])
                except BandloomError as error:
                    failures.append(error)
            if kind == "controller":
                self.shutters.reconnected()
        if failures:
            failures[0].args = (" ".join(map(str, failures)),)
            raise failures[0]

    def release(self, name: str) -> None:
        """Closes a device, so that the next `connect` starts afresh with it alone."""
        self._configured.pop(name, None)
        self._amplified.discard(name)
        for _, devices in self._kinds.values():
            if device := devices.pop(name, None):
                with suppress(DeviceError), self.deadline(name, SLOW_DEADLINE_S):
                    device.close()

    def disconnect(self) -> None:
        self.rest()
        for _, devices in reversed(self._kinds.values()):
            for name in list(devices):
                self.release(name)

    def rest(self) -> None:
        """Closes the light and drops EM gain. The next job applies its cameras' settings anew."""
        with suppress(DeviceError):
            self.shutters.close()
        self._configured.clear()
        self.lamps.forget_outputs()
        while self._amplified:
            name = self._amplified.pop()
            try:
                with self.deadline(name, SETTING_DEADLINE_S):
                    self.cameras[name].drop_em_gain()
            except DeviceError:
                self.release(name)

    def recover(self, error: Exception) -> None:
        """Closes the light after a failure, and releases the device that failed, if one did."""
        self.rest()
        if isinstance(error, DeviceError):
            self.release(error.device)

    def fail(self, error: Exception) -> None:
        """Cuts the light for the rest of a task that has failed, and recovers."""
        self.shutters.cut()
        self.recover(error)
        if not isinstance(error, BandloomError):
            logging.getLogger(__name__).error("A task failed", exc_info=error)

    def configure(self, camera: str, settings: CameraSettings) -> interfaces.Sensor:
        if settings not in self._configured.get(camera, ())[:1]:  # By identity first, which is quick.
            self._configured.pop(camera, None)
            if settings.em_gain > 1:
                self._amplified.add(camera)
            with self.deadline(camera, SETTING_DEADLINE_S):
                self._configured[camera] = settings, self.cameras[camera].configure(settings)
        return self._configured[camera][1]

    def temperature_c(self, camera: str) -> float | None:
        with self.deadline(camera, SETTING_DEADLINE_S):
            return self.cameras[camera].temperature_c()

    def initialise_filter(self, name: str) -> None:
        with self.deadline(name, 2 * SLOW_DEADLINE_S):
            self.initialisations.initialise(self.filters[name])

    def turn_wheel(self, name: str, position: int) -> None:
        spec = self.rig.wheels[name]
        self.shutters.close()
        if self.wheel_position(name) != position:
            started = time.perf_counter()
            self.controllers[spec.controller].set_wheel(spec.wheel, position)
            self.move_seconds[name] = time.perf_counter() - started

    def wheel_position(self, name: str) -> int | None:
        spec = self.rig.wheels[name]
        return self.controllers[spec.controller].wheels().get(spec.wheel)

    @contextmanager
    def moving(self, name: str) -> Iterator[interfaces.LinearStage]:
        """Gives the stage, which an abort stops meanwhile."""
        stage = self._moving_stage = self.stages[name]
        try:
            # The driver's own time-outs come first, since they stop the stage. A move has up to two legs.
            with self.deadline(name, SLOW_DEADLINE_S + 2 * getattr(stage, "timeout_s", 0.0)):
                yield stage
        except DeviceError:
            self.shutters.check()  # A move that an abort stopped is no fault of the stage.
            raise
        finally:
            self._moving_stage = None
        self.shutters.check()

    def start_stage(self, name: str, position_um: float) -> None:
        """Starts a move, which `finish_stage` must follow."""
        self.shutters.check()
        with self.deadline(name, SLOW_DEADLINE_S):
            self.stages[name].start_move(position_um)

    def finish_stage(self, name: str) -> float:
        with self.moving(name) as stage:
            if self.shutters.is_cut:
                stage.interrupt()
            return stage.finish_move()

    def halt(self) -> None:
        """Closes the light and then stops a moving stage, from any thread."""
        self.shutters.cut()
        if stage := self._moving_stage:
            stage.interrupt()

    def load_target(self, target: Target) -> None:
        for name, holder in self._holders.items():
            with self.deadline(name, SLOW_DEADLINE_S):
                holder.present(target)

    def choose_subject(self, subject: int) -> None:
        for name, holder in self._holders.items():
            with self.deadline(name, SLOW_DEADLINE_S):
                holder.choose(subject)

    def states(self, ask: bool = True) -> dict[str, DeviceState]:
        """Describes the devices, asking them if `ask`. One that fails to answer is released, and says why."""
        named = [
            (name, kind, device.identity)
            for kind, (_, devices) in self._kinds.items()
            for name, device in devices.items()
        ] + [
            (name, "wheel", f"wheel {spec.wheel} of {spec.controller}")
            for name, spec in self.rig.wheels.items()
        ]
        for name, kind, _ in named if ask else ():
            try:
                with self.deadline(name, SETTING_DEADLINE_S):
                    self._readings[name] = self._read(kind, name)
            except BandloomError as error:
                self._readings[name] = {"error": str(error)}
                self.recover(error)
        return {
            name: DeviceState(kind=kind, identity=identity, readings=self._readings.get(name, {}))
            for name, kind, identity in named
        }

    @contextmanager
    def deadline(self, device: str, seconds: float) -> Iterator[None]:
        """Marks a call that cannot be interrupted, so that another thread can tell when it hangs."""
        outer, self._deadline = self._deadline, (device, time.perf_counter() + seconds)
        try:
            yield
        except DeviceError as error:
            error.device = error.device or device
            raise
        finally:
            self._deadline = outer

    def exposure_deadline(self, camera: str, exposure_ms: float) -> AbstractContextManager[None]:
        spec = self.rig.cameras[camera]
        seconds = spec.timeout_s + (1 + spec.discard_after_change) * (exposure_ms + spec.readout_ms) / 1000
        return self.deadline(camera, seconds)

    def overdue(self) -> str | None:
        """Names the device that has hung, if one has."""
        deadline = self._deadline
        return deadline[0] if deadline and time.perf_counter() > deadline[1] else None

    def sensor_shape(self, camera: str) -> tuple[int, int]:
        """Gives the sensor's size, uncropped and unbinned."""
        if camera not in self._sensor_shapes:
            self._sensor_shapes[camera] = self.configure(camera, CameraSettings()).shape
        return self._sensor_shapes[camera]

    def _read(self, kind: str, name: str) -> dict[str, JsonValue]:
        if kind == "lamp":
            return self.lamps.readings(name)
        if kind == "filter":
            tunable = self.filters[name]
            return {
                "range_nm": list(tunable.range_nm),
                "wavelength_nm": reported_nm(tunable),
                **self.initialisations.readings(tunable),
            }
        if kind == "stage":
            stage, limits = self.stages[name], self.rig.stages[name].limits_um
            homed = stage.is_homed()
            position_um = stage.position_um() if homed else None
            return {"homed": homed, "position_um": position_um, "limits_um": [*limits]}
        if kind == "camera":
            rows, columns = self.sensor_shape(name)
            self._configured.pop(name, None)
            return {"temperature_c": self.temperature_c(name), "rows": rows, "columns": columns}
        if kind == "wheel" and (spec := self.rig.wheels[name]).controller in self.controllers:
            position = dict(enumerate(spec.positions)).get(self.wheel_position(name))  # type: ignore[arg-type]
            return {"position": position, "positions": list(spec.positions)}
        return {}


def reported_nm(tunable: interfaces.TunableFilter) -> float | None:
    """Asks a filter for its wavelength; None for one that cannot be asked."""
    ask = getattr(tunable, "wavelength_nm", None)
    return ask() if ask else None
