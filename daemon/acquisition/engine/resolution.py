"""An acquisition of a plan, resolved against the connected rig and checked before any light is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ....drivers.interfaces import Sensor
from ....protocols.data.image import Bayer, ImageDescription
from ....protocols.errors import InputError
from ....protocols.plan import Acquisition
from ....protocols.rig import CameraSpec, Rig
from ..exposure.auto_exposure import PROBE_MS
from ..exposure.meter import Meter
from ..instrument import Instrument


@dataclass(frozen=True)
class Event:
    """What one frame needs. Without a lamp, every shutter stays closed."""

    index: int
    lamp: str | None
    wavelength_nm: float | None = None
    position_um: float | None = None

    @property
    def band(self) -> float:
        """What exposures are looked up by; frames that no filter tunes all count as one band."""
        return self.wavelength_nm or 0.0

    @property
    def unlit(self) -> "Event":
        return replace(self, lamp=None)

    @property
    def at_band(self) -> str:
        """For messages."""
        return f" at {self.wavelength_nm:g} nm" if self.wavelength_nm else ""


@dataclass(frozen=True)
class ResolvedAcquisition:
    acquisition: Acquisition
    camera: str
    camera_spec: CameraSpec
    sensor: Sensor
    wheels: dict[str, int]
    events: tuple[Event, ...]
    image: ImageDescription
    frame_conditions: dict[str, str]
    """What a wavelength reference must share with the scan."""
    camera_conditions: dict[str, str]
    """What a dark must share with the scan."""
    conditions: dict[str, str]
    """What a white or a blank must share with the scan."""

    @property
    def lamps(self) -> list[str]:
        return lamps_of(self.events)

    @property
    def exposure_limits_ms(self) -> tuple[float, float]:
        fixed = self.acquisition.exposure_ms
        return (
            (fixed, fixed) if fixed else (self.camera_spec.min_exposure_ms, self.acquisition.max_exposure_ms)
        )

    @property
    def amplified(self) -> bool:
        return self.acquisition.settings.em_gain > 1

    @property
    def probe_ms(self) -> float:
        """The first exposure where nothing is known; saturation ages a gain register."""
        return PROBE_MS / self.acquisition.settings.em_gain

    def meter(self, offset: float) -> Meter:
        sparse = bool(self.camera_spec.bayer or self.camera_spec.spectrograph)
        return Meter(self.sensor.shape, self.sensor.saturation, offset, sparse)


def resolve(acquisition: Acquisition, instrument: Instrument) -> ResolvedAcquisition:
    rig = instrument.rig
    try:
        camera = _camera(acquisition, rig)
        spec = rig.cameras[camera]
        _check_sweep(acquisition, camera, instrument)
        _check_settings(acquisition, camera, spec)
        events, wheels = _events(acquisition, rig), _wheels(acquisition, rig)
    except InputError as error:
        raise InputError(f"'{acquisition.name}': {error}") from None
    settings = acquisition.settings
    sensor = instrument.configure(camera, settings)
    frame_conditions = {
        "camera": f"{camera} ({instrument.cameras[camera].identity})",
        "binning": str(settings.binning),
        "crop": str(settings.crop),
        "frame size": "{1}x{0}".format(*sensor.shape),
    }
    camera_conditions = {
        **frame_conditions,
        "em_gain": str(settings.em_gain),
        "saturation": str(sensor.saturation),
        **sensor.state,
    }
    conditions = {
        **camera_conditions,
        **({"filter": instrument.filters[spec.filter].identity} if spec.filter else {}),
        **{f"wheel '{name}'": rig.wheels[name].positions[position] for name, position in wheels.items()},
        **{
            f"{name} of lamp '{lamp}'": f"{value:.3g}"
            for lamp in lamps_of(events)
            for name, value in instrument.lamps.output(lamp).items()
        },
    }
    image = _image(acquisition, rig, spec, sensor)
    return ResolvedAcquisition(
        acquisition,
        camera,
        spec,
        sensor,
        wheels,
        events,
        image,
        frame_conditions,
        camera_conditions,
        conditions,
    )


def lamps_of(events: Sequence[Event]) -> list[str]:
    return list(dict.fromkeys(event.lamp for event in events if event.lamp))


def white_reflectance(
    rig: Rig, acquisition: Acquisition, bands: Sequence[float] | None, count: int
) -> tuple[float, ...] | None:
    """Without wavelengths, the mean of what is certified."""
    if acquisition.mode != "reflectance":
        return None
    if not isinstance(rig.white_reflectance, tuple):
        return (rig.white_reflectance,) * count
    certified = np.array(sorted(rig.white_reflectance))
    if bands is None:
        return (float(certified[:, 1].mean()),) * count
    return tuple(np.interp(bands, certified[:, 0], certified[:, 1]).tolist())


def shifted_mosaic(pattern: Bayer, x: int, y: int) -> Bayer:
    """The pattern of a crop that starts at this pixel."""
    return cast(
        Bayer, "".join(pattern[(row + y) % 2 * 2 + (column + x) % 2] for row in (0, 1) for column in (0, 1))
    )


def _camera(acquisition: Acquisition, rig: Rig) -> str:
    if acquisition.camera is None and len(rig.cameras) == 1:
        return next(iter(rig.cameras))
    if acquisition.camera is None or acquisition.camera not in rig.cameras:
        raise InputError(f"set camera to one of {', '.join(rig.cameras)}.")
    return acquisition.camera


def _check_sweep(acquisition: Acquisition, camera: str, instrument: Instrument) -> None:
    spec, lines = instrument.rig.cameras[camera], acquisition.lines
    for field, given, part, fitted in (
        ("bands", acquisition.bands, "filter", spec.filter),
        ("lines", lines, "spectrograph", spec.spectrograph),
    ):
        if given and not fitted:
            raise InputError(f"it takes {field}, but camera '{camera}' has no {part} in the rig.")
    if spec.filter:
        low, high = instrument.filters[spec.filter].range_nm
        if not acquisition.bands:
            raise InputError(f"give bands, since camera '{camera}' looks through filter '{spec.filter}'.")
        for nm in acquisition.bands:
            if not low <= nm <= high:
                raise InputError(f"{nm:g} nm is outside the {low:g}-{high:g} nm of filter '{spec.filter}'.")
    if spec.spectrograph:
        if not lines:
            raise InputError(f"give lines, since camera '{camera}' looks through a spectrograph.")
        stage = spec.spectrograph.stage
        low, high = instrument.rig.stages[stage].limits_um
        last = lines.position_um(lines.count - 1)
        if lines.start_um < low or last > high:
            raise InputError(
                f"its lines, {lines.start_um:g} to {last:g} µm, "
                f"leave the {low:g} to {high:g} µm of stage '{stage}'."
            )


def _check_settings(acquisition: Acquisition, camera: str, spec: CameraSpec) -> None:
    field = "exposure_ms" if acquisition.exposure_ms else "max_exposure_ms"
    if getattr(acquisition, field) < spec.min_exposure_ms:
        raise InputError(
            f"{field} is below the shortest exposure of camera '{camera}', {spec.min_exposure_ms:g} ms."
        )
    if acquisition.settings.em_gain > spec.max_em_gain:
        raise InputError(
            f"em_gain is above the max_em_gain of camera '{camera}', {spec.max_em_gain:g}; more would age it."
        )
    if spec.bayer and acquisition.settings.binning > 1:
        raise InputError(f"binning would mix the colours of camera '{camera}': leave it at 1.")


def _events(acquisition: Acquisition, rig: Rig) -> tuple[Event, ...]:
    if acquisition.bands:
        return tuple(
            Event(index, _lamp(acquisition, rig, nm), nm) for index, nm in enumerate(acquisition.bands)
        )
    lamp, lines = _lamp(acquisition, rig, None), acquisition.lines
    if lines:
        return tuple(Event(index, lamp, position_um=lines.position_um(index)) for index in range(lines.count))
    return (Event(0, lamp),)


def _lamp(acquisition: Acquisition, rig: Rig, nm: float | None) -> str:
    if acquisition.lamp is not None:
        if acquisition.lamp not in rig.lamps:
            raise InputError(f"lamp '{acquisition.lamp}' is not one of {', '.join(rig.lamps)}.")
        return acquisition.lamp
    for name, lamp in rig.lamps.items():
        covers = nm is None or lamp.range_nm is None or lamp.range_nm[0] <= nm <= lamp.range_nm[1]
        if covers and lamp.kind != "line":
            return name
    raise InputError(f"no lamp's range_nm covers {f'{nm:g} nm' if nm else 'it'}; name one with 'lamp'.")


def _wheels(acquisition: Acquisition, rig: Rig) -> dict[str, int]:
    return {
        name: wheel_position(rig, name, acquisition.wheels.get(name))
        for name in {**rig.wheels, **acquisition.wheels}
    }


def wheel_position(rig: Rig, wheel: str, position: str | None) -> int:
    if wheel not in rig.wheels:
        raise InputError(f"the rig has no wheel '{wheel}' (it has: {', '.join(rig.wheels) or 'none'}).")
    positions = rig.wheels[wheel].positions
    if position is not None and position not in positions:
        raise InputError(f"wheel '{wheel}' holds {', '.join(positions)}, and no '{position}'.")
    return positions.index(position) if position else 0


def _image(acquisition: Acquisition, rig: Rig, spec: CameraSpec, sensor: Sensor) -> ImageDescription:
    settings, lines, (rows, columns) = acquisition.settings, acquisition.lines, sensor.shape
    across_um = along_um = spec.pixel_size_um and spec.pixel_size_um * settings.binning
    shape = len(acquisition.bands or (None,)), rows, columns
    if lines and spec.spectrograph:
        shape, along_um = (rows, lines.count, columns), lines.step_um / spec.spectrograph.magnification
    return ImageDescription(
        name=acquisition.name,
        mode=acquisition.mode,
        sweep="lines" if lines else "bands",
        shape=shape,
        dtype=sensor.dtype,
        wavelengths_nm=acquisition.bands,
        adaptive=acquisition.adaptive,
        pixel_size_um=(along_um, across_um) if along_um and across_um else None,
        saturation=sensor.saturation,
        bayer=spec.bayer and shifted_mosaic(spec.bayer, *(settings.crop or (0, 0))[:2]),
        white_reflectance=white_reflectance(rig, acquisition, acquisition.bands, shape[0]),
    )
