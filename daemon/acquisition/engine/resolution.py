"""Resolves an acquisition against the connected rig, and checks it before any light is used."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from ....drivers.interfaces import Sensor
from ....protocols.data.events import Event, camera_of, expand, fixed_wheels
from ....protocols.data.image import Bayer, ImageDescription
from ....protocols.errors import InputError
from ....protocols.plan import Acquisition
from ....protocols.rig import CameraSpec, Rig
from ....protocols.scan import ReferenceKind, needed_references
from ..exposure.auto_exposure import PROBE_MS, Exposure, Spectrum
from ..exposure.meter import Meter
from ..instrument import Instrument


@dataclass(frozen=True)
class ResolvedAcquisition:
    acquisition: Acquisition
    camera: str
    camera_spec: CameraSpec
    sensor: Sensor
    wheels: dict[str, int]
    """Those that stay still throughout."""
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
    def references(self) -> tuple[ReferenceKind, ...]:
        """The kinds that its calibration needs."""
        spectrograph = self.camera_spec.spectrograph
        return needed_references(self.acquisition, bool(spectrograph and spectrograph.line_lamp))

    @property
    def fluorescent(self) -> bool:
        return self.acquisition.mode == "fluorescence"

    @property
    def shares_exposure(self) -> bool:
        """Whether one reference frame serves all its frames, which then have one exposure too."""
        return not self.image.band_by_band

    @property
    def reference_events(self) -> tuple[Event, ...]:
        """One for each frame of a white, blank or flat. The target is even, so no stage need move."""
        return tuple(
            each.in_place for each in self.events if self.image.reference_index(each.index) == each.index
        )

    @property
    def triggers(self) -> bool:
        """Whether the camera's pulses can step a device; frames discarded after a change would do so too."""
        spec = self.camera_spec
        return spec.triggers_filter and bool(self.acquisition.exposure_ms or not spec.discard_after_change)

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

    def exposure(
        self,
        offset: float,
        limits_ms: tuple[float, float],
        white: Mapping[float, float] | None = None,
        earlier: Spectrum | None = None,
    ) -> Exposure:
        """Makes the auto-exposure for its subject."""
        return Exposure(self.meter(offset), limits_ms, white, earlier, self.probe_ms, self.fluorescent)


def resolve(acquisition: Acquisition, instrument: Instrument) -> ResolvedAcquisition:
    rig = instrument.rig
    try:
        camera = camera_of(acquisition, rig)
        spec = rig.cameras[camera]
        _check_range(acquisition, spec, instrument)
        events, wheels = expand(acquisition, rig), fixed_wheels(acquisition, rig)
        _check_settings(acquisition, camera, spec)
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
    shared = frame_conditions, camera_conditions, conditions
    image = _image(acquisition, rig, spec, sensor)
    return ResolvedAcquisition(acquisition, camera, spec, sensor, wheels, events, image, *shared)


def lamps_of(events: Sequence[Event]) -> list[str]:
    return list(dict.fromkeys(lamp for event in events if (lamp := event.channel.lamp)))


def nearest(events: Iterable[Event], nm: float) -> Event:
    return min(events, key=lambda event: abs(event.band - nm))


def white_reflectance(
    rig: Rig, acquisition: Acquisition, bands: Sequence[float] | None, count: int
) -> tuple[float, ...] | None:
    """Gives the white target's reflectance in each band or, without wavelengths, its mean."""
    if acquisition.mode != "reflectance":
        return None
    if not isinstance(rig.white_reflectance, tuple):
        return (rig.white_reflectance,) * count
    certified = np.array(sorted(rig.white_reflectance))
    if bands is None:
        return (float(certified[:, 1].mean()),) * count
    return tuple(np.interp(bands, certified[:, 0], certified[:, 1]).tolist())


def shifted_mosaic(pattern: Bayer, x: int, y: int) -> Bayer:
    """Gives the pattern of a crop that starts at this pixel."""
    return cast(
        Bayer, "".join(pattern[(row + y) % 2 * 2 + (column + x) % 2] for row in (0, 1) for column in (0, 1))
    )


def _check_range(acquisition: Acquisition, spec: CameraSpec, instrument: Instrument) -> None:
    """Refuses bands beyond a tunable filter's range, which only the device knows."""
    if tunable := instrument.filters.get(spec.filter or ""):
        low, high = tunable.range_nm
        for nm in acquisition.bands or ():
            if not low <= nm <= high:
                raise InputError(f"{nm:g} nm is outside the {low:g}-{high:g} nm of filter '{spec.filter}'.")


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
