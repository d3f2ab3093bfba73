"""Any camera that Micro-Manager drives: CCD, colour CCD as a raw mosaic, or EMCCD."""

import contextlib
import math
import time
from typing import Any

import numpy as np

from ...protocols.errors import DeviceError, InputError
from ...protocols.plan import CameraSettings
from ...protocols.rig import CameraSpec
from ..interfaces import Sensor
from .core import DeviceType, refusing, same
from .device import DeviceSource, MicroManagerDevice
from .families import ADAPTERS, FAMILIES, RAW_COLOUR, STANDARD, TEST_ADAPTERS

# Settings that change the counts, under the names that the common adapters give them.
COUNT_PROPERTIES = (
    *("Gain", "Gain (AU)", "Gain (dB)", "Pre-Amp-Gain", "EMGain", "EMSwitch", "MultiplierGain"),
    *("Offset", "Brightness (black level)", "BaselineClamp", "CCDTemperatureSetPoint", "Cooler"),
    *("Output_Amplifier", "Port", "ReadoutMode", "ReadoutRate", "ReadoutTime", "AD_Converter"),
    *("PixelType", "Video mode", "Video Modes", "Right-shift 16-bit samples"),
)
# The coarsest adapters keep whole milliseconds. Further from the request than that, it was not obeyed.
EXPOSURE_STEP_MS = 1.0


class MicroManagerCamera(MicroManagerDevice):
    def __init__(self, name: str, spec: CameraSpec) -> None:
        self._spec = spec
        self._sensor: Sensor | None = None
        self._unread = False
        self._stale_frames = 0
        self._em_gain: str | None = None
        self._gain_settled_at = 0.0
        self._held: dict[str, str] = {}
        self._asked_ms: float | None = None
        self._exposure_ms: float | None = None
        self._last_sample = np.empty(0)
        self._keeps_cold = self._is_camera = False
        super().__init__(name, DeviceSource.of(name, spec), "Camera")
        with self._connecting():
            self._require_kind("camera", DeviceType.Camera)
            self._is_camera = True
            adapter = self._core.getDeviceLibrary(self._label)
            self.sees_light = adapter not in TEST_ADAPTERS
            named = spec.family or ADAPTERS.get(adapter, "")
            self._family = FAMILIES.get(named, STANDARD)
            self._em_gain = self._present(self._family.em_gain)
            self.drop_em_gain()
            cooling = self._cooling()
            wanted = self._usual_properties() | spec.properties | cooling
            # A new pixel type brings its own bit depth.
            self._properties = dict(sorted(wanted.items(), key=lambda each: each[0] != "PixelType"))
            # Cooling takes minutes, so it starts now.
            for key, value in cooling.items():
                self._set(key, value)
        self._keeps_cold = self._family.warms_when_unloaded and not self._was_kept

    def configure(self, settings: CameraSettings) -> Sensor:
        self._check(settings)
        self._sensor, self._held, self._exposure_ms = None, {}, None
        self._drop_unread()
        with self._reporting("cannot apply its settings"):
            for name, value in self._properties.items():
                # Rewriting one would needlessly rebuild the others' lists and limits.
                if not (self._has(name) and same(self._get(name), value)):
                    self._set(name, value)
            self._set_binning(settings.binning)
            self._set_crop(settings.crop)
            # Only now: one setting can undo another.
            for name, value in self._properties.items():
                self._verify(name, value)
            self._set_em_gain(settings.em_gain)
            self._stale_frames = self._spec.discard_after_change
            self._sensor = self._describe()
            held = {*self._properties, self._em_gain} - {"Exposure"}
            self._held = {name: str(self._get(name)) for name in held if name}
        self._await_gain()
        return self._sensor

    def set_exposure(self, exposure_ms: float) -> float:
        # Every `read` has checked that it still holds.
        if self._exposure_ms is not None and exposure_ms == self._asked_ms:
            return self._exposure_ms
        self._asked_ms = None
        with self._reporting("cannot set the exposure"):
            before = float(self._core.getExposure())
            with refusing(f"an exposure of {exposure_ms:g} ms"):
                self._core.setExposure(float(exposure_ms))
            actual = float(self._core.getExposure())
        self._exposure_ms = actual
        if actual != before:
            self._stale_frames = self._spec.discard_after_change
        if actual <= 0 or not math.isclose(actual, exposure_ms, rel_tol=0.01, abs_tol=EXPOSURE_STEP_MS):
            raise InputError(
                f"{self._name}: asked for an exposure of {exposure_ms:g} ms, it reads back {actual:g} ms. "
                "Keep min_exposure_ms and max_exposure_ms within the camera's limits."
            )
        self._drop_stale()
        self._asked_ms = exposure_ms
        return actual

    def snap(self) -> None:
        self._drop_stale()
        self._expose()

    def read(self) -> np.ndarray:
        if not self._unread:
            raise DeviceError("there is no snapped frame to read.", self._name)
        self._unread = False
        with self._reporting("the readout failed"):
            pixels = self._core.getImage()
        sensor = self._sensor
        if sensor and (pixels.shape, pixels.dtype) != (sensor.shape, sensor.dtype):
            raise DeviceError(
                f"it gave a {pixels.shape} {pixels.dtype} frame, but was set to "
                f"{sensor.shape} {sensor.dtype}. It may have been reset.",
                self._name,
            )
        self._check_is_fresh(pixels)
        self._check_settings_held()
        self._keeps_cold = self._family.warms_when_unloaded
        return pixels

    @property
    def echoes_exposure(self) -> bool:
        return self._family.echoes_exposure

    def temperature_c(self) -> float | None:
        with self._reporting("cannot read its temperature"):
            name = self._present(self._family.temperature)
            return float(self._get(name)) if name else None

    def drop_em_gain(self) -> None:
        self._held.pop(self._em_gain or "", None)
        with self._reporting("cannot lower its EM gain"):
            self._set_em_gain(1)

    def close(self) -> None:
        """Releases the camera.

        It stays loaded where its cooler would stop, unless it gave no frame since it was last left.
        """
        if self._keeps_cold:
            with contextlib.suppress(DeviceError):
                self._drop_unread()
        self._unread = False
        try:
            self.drop_em_gain()
        except (DeviceError, InputError):
            self._keeps_cold = False
        self._em_gain = None
        self._release(keep=self._keeps_cold)

    @property
    def _core(self) -> Any:
        """The core, with this camera chosen, since most calls name none."""
        if self._held_labels and self._is_camera:
            self._shared.core.choose_camera(self._label)
        return self._shared.core

    def _check_is_fresh(self, pixels: np.ndarray) -> None:
        """Refuses a repeated frame: no two have the same noise, unless nearly all pixels clipped."""
        sample = pixels.ravel()[:: max(1, pixels.size // 4096)].copy()
        last, self._last_sample = self._last_sample, sample
        if np.array_equal(sample, last) and np.mean((sample > sample.min()) & (sample < sample.max())) > 0.05:
            raise DeviceError("it gave the previous frame again.", self._name)

    def _check_settings_held(self) -> None:
        """Raises if the camera has gone back to its own settings, as it silently does on a restart."""
        with self._reporting("cannot read its settings back"):
            changed = [name for name, value in self._held.items() if not same(self._get(name), value)]
            if self._exposure_ms not in (None, float(self._core.getExposure())):
                changed.append("exposure")
        if changed:
            self._asked_ms = None
            raise DeviceError(f"its {changed[0]} changed by itself. It may have been reset.", self._name)

    def _present(self, name: str | None) -> str | None:
        return name if name and self._has(name) else None

    def _is_settable(self, name: str) -> bool:
        return self._has(name) and not self._core.isPropertyReadOnly(self._label, name)

    def _usual_properties(self) -> dict[str, str | int | float]:
        for name in self._spec.properties:
            if name in (self._em_gain, self._family.em_switch):
                raise InputError(
                    f"{self._name}: remove {name} from its properties: a plan's em_gain sets it."
                )
            if name in RAW_COLOUR and self._spec.properties[name] != RAW_COLOUR[name]:
                raise InputError(f"{self._name}: remove {name} from its properties, and give bayer instead.")
        usual = RAW_COLOUR | ({} if self._spec.config else self._family.defaults)
        return {name: value for name, value in usual.items() if self._offers(name, value)}

    def _offers(self, name: str, value: str | float) -> bool:
        if not self._has(name):
            return False
        allowed = self._core.getAllowedPropertyValues(self._label, name)
        return not allowed or any(same(each, value) for each in allowed)

    def _cooling(self) -> dict[str, str | int | float]:
        if (celsius := self._spec.temperature_c) is None:
            return {}
        if not ((set_point := self._family.set_point) and self._is_settable(set_point)):
            raise InputError(
                f"{self._name}: it has no regulated cooler: remove temperature_c, or give family."
            )
        cooler = {name: value for name, value in self._family.cooler.items() if self._has(name)}
        return {**cooler, set_point: celsius}

    def _check(self, settings: CameraSettings) -> None:
        if settings.em_gain != 1 and not self._em_gain:
            raise InputError(f"{self._name}: it has no EM gain: leave em_gain at 1, or give its family.")
        if settings.em_gain > self._spec.max_em_gain:
            raise InputError(
                f"{self._name}: em_gain {settings.em_gain:g} is over its max_em_gain, "
                f"{self._spec.max_em_gain:g}. High gain ages the sensor."
            )
        if self._spec.bayer and settings.binning != 1:
            raise InputError(f"{self._name}: binning would mix the colours of its mosaic: leave it at 1.")

    def _set_em_gain(self, gain: float) -> None:
        if not (name := self._em_gain):
            return
        core, family, is_on = self._core, self._family, gain > 1
        for amplifier, needed in family.em_amplifier.items() if is_on else ():
            if self._has(amplifier) and not same(self._get(amplifier), needed):
                raise InputError(f"{self._name}: em_gain needs {amplifier} = '{needed}' in its properties.")
        if not is_on and core.hasPropertyLimits(self._label, name):
            gain = core.getPropertyLowerLimit(self._label, name)
        # The gain comes first: switching on applies whatever number is stored.
        wanted: dict[str, str | float] = {name: gain}
        if switch := self._present(family.em_switch):
            wanted[switch] = "On" if is_on else "Off"
        settle_s = family.em_settle_s if self._spec.em_settle_s is None else self._spec.em_settle_s
        for key, value in wanted.items():
            if not same(self._get(key), value):
                self._set(key, value)
                self._gain_settled_at = time.perf_counter() + settle_s
                self._verify(key, value)

    def _await_gain(self) -> None:
        if (wait := self._gain_settled_at - time.perf_counter()) > 0:
            time.sleep(wait)

    def _set_binning(self, binning: int) -> None:
        present = self._get("Binning") if self._has("Binning") else 1
        wanted = f"{binning}x{binning}" if "x" in str(present) else binning
        if not same(present, wanted):
            self._set("Binning", wanted)
            self._verify("Binning", wanted)

    def _set_crop(self, crop: tuple[int, int, int, int] | None) -> None:
        self._core.clearROI()
        if crop is None:
            return
        x, y, width, height = crop
        columns, rows = self._core.getImageWidth(), self._core.getImageHeight()
        if x + width > columns or y + height > rows:
            raise InputError(f"{self._name}: crop {crop} does not fit its {columns} x {rows} pixels.")
        with refusing(f"crop {crop}"):
            self._core.setROI(self._label, *crop)
        if (actual := tuple(self._core.getROI(self._label))) != crop:
            raise InputError(f"{self._name}: crop {crop} reads back as {actual}: use one that it can take.")

    def _describe(self) -> Sensor:
        core, spec = self._core, self._spec
        stored_bits = 8 * core.getBytesPerPixel()
        if core.getNumberOfComponents() != 1 or stored_bits > 16:
            raise InputError(
                f"{self._name}: set it to monochrome or raw pixels of 8 to 16 bits in its properties."
            )
        told = str(self._get("BitDepth")).strip() if self._has("BitDepth") else ""
        bits = spec.bit_depth or (int(told) if told.isdecimal() else core.getImageBitDepth())
        if bits > stored_bits:
            raise InputError(
                f"{self._name}: its bit depth is {bits}, but it gives {stored_bits}-bit pixels: "
                "set its pixel type in its properties."
            )
        if spec.saturation and spec.saturation >= 2**bits:
            raise InputError(f"{self._name}: saturation {spec.saturation} is beyond its {bits} bits.")
        settable = filter(self._is_settable, COUNT_PROPERTIES)
        state = {name: str(self._get(name)) for name in (*settable, *self._properties) if name != "Exposure"}
        return Sensor(
            shape=(core.getImageHeight(), core.getImageWidth()),
            dtype=f"uint{stored_bits}",
            saturation=spec.saturation or 2**bits - 1,
            state={**state, "BitDepth": str(bits)},
        )

    def _expose(self) -> None:
        self._drop_unread()
        self._await_gain()
        with self._reporting("the exposure failed"):
            self._core.snapImage()
        self._unread = True

    def _drop_unread(self) -> None:
        """Reads an aborted scan's snap, since some adapters fail unless each is read exactly once."""
        if self._unread:
            self.read()

    def _drop_stale(self) -> None:
        while self._stale_frames:
            self._expose()
            self.read()
            self._stale_frames -= 1
