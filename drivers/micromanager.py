"""Any monochrome camera that Micro-Manager drives."""

import contextlib
import inspect
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..protocols.errors import BandloomError, DeviceError, InputError
from ..protocols.plan import CameraSettings
from ..protocols.rig import CameraSpec
from .interfaces import Sensor
from .mmcore import Core
from .registry import load_class

LABEL = "Camera"
INTEGER_TYPE = 3  # Micro-Manager's PropertyType.Integer
# Settings that change the counts, under the names that the common adapters give them.
COUNT_PROPERTIES = (
    *("Gain", "Gain (AU)", "Gain (dB)", "Pre-Amp-Gain", "EMGain", "EMSwitch", "MultiplierGain"),
    *("Offset", "Brightness (black level)", "BaselineClamp", "CCDTemperatureSetPoint", "Cooler"),
    *("Output_Amplifier", "Port", "ReadoutMode", "ReadoutRate", "ReadoutTime", "AD_Converter"),
    *("PixelType", "Video mode", "Video Modes", "Right-shift 16-bit samples"),
)
# The coarsest adapters keep whole milliseconds. Further from the request than that, it was not obeyed.
EXPOSURE_STEP_MS = 1.0


class MicroManagerCamera:
    """One thread at a time may use it."""

    def __init__(self, name: str, spec: CameraSpec) -> None:
        self._name = name
        self._spec = spec
        self._sensor: Sensor | None = None
        self._unread = False
        self._stale_frames = 0
        self._check_spec()
        self._core: Any = Core()
        try:
            with self._reporting("cannot connect"):
                self._load()
                self._core.setAutoShutter(False)
                self.identity = self._identify()
        except BaseException:
            self.close()
            raise

    def configure(self, settings: CameraSettings) -> Sensor:
        if settings.em_gain != 1:
            raise InputError(f"{self._name}: this driver cannot set em_gain: leave it at 1.")
        self._sensor = None
        self._drop_unread()
        with self._reporting("cannot apply its settings"):
            for name, value in self._spec.properties.items():
                self._set(name, value)
            self._set_binning(settings.binning)
            self._set_crop(settings.crop)
            # Only now: one setting can undo another.
            for name, value in self._spec.properties.items():
                self._verify(name, value)
            self._stale_frames = self._spec.discard_after_change
            self._sensor = self._describe()
        return self._sensor

    def set_exposure(self, exposure_ms: float) -> float:
        with self._reporting("cannot set the exposure"):
            before = float(self._core.getExposure())
            with self._refusing(f"an exposure of {exposure_ms:g} ms"):
                self._core.setExposure(float(exposure_ms))
            actual = float(self._core.getExposure())
        if actual != before:
            self._stale_frames = self._spec.discard_after_change
        if actual <= 0 or not math.isclose(actual, exposure_ms, rel_tol=0.01, abs_tol=EXPOSURE_STEP_MS):
            raise InputError(
                f"{self._name}: asked for an exposure of {exposure_ms:g} ms, it reads back {actual:g} ms. "
                "Keep min_exposure_ms and max_exposure_ms within the camera's limits."
            )
        self._drop_stale()
        return actual

    def snap(self) -> None:
        self._drop_stale()
        self._expose()

    def read(self) -> np.ndarray:
        if not self._unread:
            raise DeviceError(f"{self._name}: there is no snapped frame to read.")
        self._unread = False
        with self._reporting("the readout failed"):
            pixels = self._core.getImage()
        sensor = self._sensor
        if sensor and (pixels.shape, pixels.dtype) != (sensor.shape, sensor.dtype):
            raise DeviceError(
                f"{self._name}: it gave a {pixels.shape} {pixels.dtype} frame, but was set to "
                f"{sensor.shape} {sensor.dtype}. It may have been reset."
            )
        return pixels

    def close(self) -> None:
        self._unread = False
        # A camera that is already gone has nothing left to release.
        with contextlib.suppress(Exception):
            self._core.unloadAllDevices()

    def _check_spec(self) -> None:
        spec = self._spec
        sources = [source for source in (spec.config, spec.adapter, spec.python_device) if source]
        if len(sources) != 1 or (spec.adapter and not spec.device):
            raise InputError(f"{self._name}: give one of config, adapter with device, or python_device.")
        if spec.options and not spec.python_device:
            raise InputError(f"{self._name}: options are only for a python_device; use properties.")
        if spec.config and not Path(spec.config).expanduser().is_file():
            raise InputError(f"{self._name}: its config {spec.config} does not exist.")

    def _load(self) -> None:
        spec, core = self._spec, self._core
        if spec.config:
            core.loadSystemConfiguration(spec.config)
        else:
            if spec.python_device:
                device_class = load_class(self._name, spec.python_device)
                with self._refusing("its options"):
                    inspect.signature(device_class).bind(**spec.options)
                core.loadPyDevice(LABEL, device_class(**spec.options))
            else:
                core.loadDevice(LABEL, spec.adapter, spec.device)
            core.initializeAllDevices()
        core.raise_failed_start()
        self._label = (spec.device or core.getCameraDevice()) if spec.config else LABEL
        if not self._label:
            raise InputError(f"{self._name}: {spec.config} chooses no camera: give its label as device.")
        core.setCameraDevice(self._label)

    def _identify(self) -> str:
        told = [str(self._get(name)) for name in ("CameraName", "CameraID") if self._has(name)]
        return " ".join(told).strip() or self._core.getDeviceName(self._label)

    def _has(self, name: str) -> bool:
        return self._core.hasProperty(self._label, name)

    def _get(self, name: str) -> Any:
        return self._core.getProperty(self._label, name)

    def _set(self, name: str, value: str | float) -> None:
        if not self._has(name):
            known = ", ".join(self._core.getDevicePropertyNames(self._label))
            raise InputError(f"{self._name}: it has no property '{name}' (known: {known}).")
        # In the device's own spelling: some pad their values, and Python devices do not parse text.
        allowed = self._core.getAllowedPropertyValues(self._label, name) or ()
        spelled = next((each for each in allowed if _same(each, value)), value)
        if self._core.getPropertyType(self._label, name) == INTEGER_TYPE and str(spelled).isdecimal():
            spelled = int(spelled)
        choices = f" (allowed: {', '.join(map(str, allowed))})" if allowed else ""
        with self._refusing(f"{name} = {value}{choices}"):
            self._core.setProperty(self._label, name, spelled)
        self._core.waitForDevice(self._label)

    def _verify(self, name: str, value: str | float) -> None:
        if not _same(actual := self._get(name), value):
            raise InputError(f"{self._name}: {name} was set to {value}, but reads back as {actual}.")

    def _set_binning(self, binning: int) -> None:
        present = self._get("Binning") if self._has("Binning") else 1
        wanted = f"{binning}x{binning}" if "x" in str(present) else binning
        if not _same(present, wanted):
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
        with self._refusing(f"crop {crop}"):
            self._core.setROI(self._label, *crop)
        if (actual := tuple(self._core.getROI(self._label))) != crop:
            raise InputError(f"{self._name}: crop {crop} reads back as {actual}: use one that it can take.")

    def _describe(self) -> Sensor:
        core, spec = self._core, self._spec
        stored_bits = 8 * core.getBytesPerPixel()
        if core.getNumberOfComponents() != 1 or stored_bits > 16:
            raise InputError(f"{self._name}: set it to monochrome pixels of 8 to 16 bits in its properties.")
        told = str(self._get("BitDepth")).strip() if self._has("BitDepth") else ""
        bits = spec.bit_depth or (int(told) if told.isdecimal() else core.getImageBitDepth())
        if bits > stored_bits:
            raise InputError(
                f"{self._name}: its bit depth is {bits}, but it gives {stored_bits}-bit pixels: "
                "set its pixel type in its properties."
            )
        if spec.saturation and spec.saturation >= 2**bits:
            raise InputError(f"{self._name}: saturation {spec.saturation} is beyond its {bits} bits.")
        settable = [
            name
            for name in COUNT_PROPERTIES
            if self._has(name) and not core.isPropertyReadOnly(self._label, name)
        ]
        state = {name: str(self._get(name)) for name in (*settable, *spec.properties) if name != "Exposure"}
        return Sensor(
            shape=(core.getImageHeight(), core.getImageWidth()),
            dtype=f"uint{stored_bits}",
            saturation=spec.saturation or 2**bits - 1,
            state={**state, "BitDepth": str(bits)},
        )

    def _expose(self) -> None:
        self._drop_unread()
        with self._reporting("the exposure failed"):
            self._core.snapImage()
        self._unread = True

    def _drop_unread(self) -> None:
        """Some adapters fail unless each snap is read exactly once, even that of an aborted scan."""
        if self._unread:
            self.read()

    def _drop_stale(self) -> None:
        while self._stale_frames:
            self._expose()
            self.read()
            self._stale_frames -= 1

    @contextlib.contextmanager
    def _reporting(self, failure: str) -> Iterator[None]:
        """Adapters raise RuntimeError, and Python devices anything."""
        try:
            yield
        except Exception as error:
            if isinstance(error, BandloomError) and str(error).startswith(f"{self._name}:"):
                raise
            raise DeviceError(f"{self._name}: {failure} ({_one_line(error)}).") from error

    @contextlib.contextmanager
    def _refusing(self, setting: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{self._name}: it refuses {setting}: {_one_line(error)}.") from error


def _same(actual: object, wanted: object) -> bool:
    try:
        # Micro-Manager keeps four decimals.
        return math.isclose(float(str(actual)), float(str(wanted)), abs_tol=1e-4)
    except ValueError:
        return str(actual).strip() == str(wanted).strip()


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
