"""Resolves an acquisition against the connected rig, and checks it before any light is used."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from ....drivers.interfaces import Sensor
from ....protocols.data.events import Event, camera_of, expand, fixed_wheels, with_fixed_bands
from ....protocols.data.image import Bayer, ImageDescription
from ....protocols.errors import InputError
from ....protocols.plan import Acquisition, CameraSettings
from ....protocols.rig import CameraSpec, Rig
from ....protocols.scan import needed_references
from ..exposure.auto_exposure import PROBE_MS, Meter
from ..instrument import Instrument


class ResolvedAcquisition:
    """An acquisition's events, image and conditions on this rig. Making it configures the camera."""

    def __init__(self, acquisition: Acquisition, instrument: Instrument) -> None:
        rig, settings, fixed_ms = instrument.rig, acquisition.settings, acquisition.exposure_ms
        self.acquisition = acquisition = with_fixed_bands(acquisition, rig)
        try:
            self.camera = camera = camera_of(acquisition, rig)
            self.camera_spec = spec = rig.cameras[camera]
            _check_range(acquisition, spec, instrument)
            self.events = expand(acquisition, rig)
            self.wheels = fixed_wheels(acquisition, rig)
            """Those that stay still throughout."""
            _check_settings(acquisition, camera, spec)
            self.listed_ms = _listed_exposures(acquisition, self.events, spec)
            """By band, where the plan lists an exposure for each."""
        except InputError as error:
            raise InputError(f"'{acquisition.name}': {error}") from None
        self.sensor = sensor = instrument.configure(camera, settings)
        self.lamps = lamps_of(self.events)
        self.can_close_light = all(rig.lamps[lamp].controller for lamp in self.lamps)
        self.frame_conditions = {
            "camera": f"{camera} ({instrument.cameras[camera].identity})",
            "binning": str(settings.binning),
            "crop": str(settings.crop),
            "frame size": "{1}x{0}".format(*sensor.shape),
        }
        """What a wavelength reference must share with the scan."""
        self.camera_conditions = {
            **self.frame_conditions,
            "em_gain": str(settings.em_gain),
            "saturation": str(sensor.saturation),
            **sensor.state,
        }
        """What a dark must share with the scan."""
        tunable = instrument.filters.get(spec.filter or "")
        self.conditions = {
            **self.camera_conditions,
            **({"filter": tunable.identity} if tunable else {}),
            **instrument.initialisations.conditions(tunable),
            **{
                f"band{event.at_band}": f"{width:g} nm wide"
                for event in self.events
                if (width := event.channel.width_nm)
            },
            **{f"wheel '{name}'": rig.wheels[name].positions[at] for name, at in self.wheels.items()},
            **{
                f"{name} of lamp '{lamp}'": f"{value:.3g}"
                for lamp in self.lamps
                for name, value in instrument.lamps.output(lamp).items()
            },
        }
        """What a white or a blank must share with the scan."""
        self.image = _image(acquisition, instrument, camera, sensor)
        widths_nm = {event.index: event.channel.width_nm for event in self.events}
        if acquisition.bands and any(widths_nm.values()):
            self.image = self.image.replace(widths_nm=[*widths_nm.values()])
        self.exposure_limits_ms = fixed_ms or spec.min_exposure_ms, fixed_ms or acquisition.max_exposure_ms
        if self.listed_ms:
            self.exposure_limits_ms = min(self.listed_ms.values()), max(self.listed_ms.values())
        has_line_lamp = bool(spec.spectrograph and spec.spectrograph.line_lamp)
        self.references = needed_references(acquisition, has_line_lamp)
        self.fluorescent = acquisition.mode == "fluorescence"
        self.shares_exposure = not self.image.band_by_band
        """Whether one reference frame serves all its frames, which then have one exposure too."""
        pulses_once = acquisition.average == 1 and bool(fixed_ms or not spec.discard_after_change)
        self.triggers = spec.triggers_filter and pulses_once
        """Whether the camera's pulses can step a device; averaged or discarded frames would do so too."""
        self.amplified = settings.em_gain > 1
        self.probe_ms = PROBE_MS / settings.em_gain
        """The first exposure where nothing is known; saturation ages a gain register."""

    @property
    def reference_events(self) -> tuple[Event, ...]:
        """The events of a white, blank or flat, one a frame. The target is even, so no stage need move."""
        return tuple(
            each.in_place for each in self.events if self.image.reference_index(each.index) == each.index
        )

    def meter(self, offset: float) -> Meter:
        sparse = bool(self.camera_spec.bayer or self.camera_spec.spectrograph)
        return Meter(self.sensor.shape, self.sensor.saturation, offset, sparse)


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


def _listed_exposures(
    acquisition: Acquisition, events: Sequence[Event], spec: CameraSpec
) -> dict[float, float]:
    if (listed := acquisition.exposures_ms) is None:
        return {}
    for event in events:
        if event.band not in listed:
            raise InputError(f"exposures_ms gives no exposure{event.at_band or ', as it takes no bands'}.")
        if listed[event.band] < spec.min_exposure_ms:
            raise InputError(
                f"its exposure{event.at_band} is below the camera's shortest, {spec.min_exposure_ms:g} ms."
            )
    return {event.band: listed[event.band] for event in events}


def sensor_rows(settings: CameraSettings, count: int) -> np.ndarray:
    """Gives the middle of each row of a frame, in unbinned rows of the whole sensor."""
    top = settings.crop[1] if settings.crop else 0
    return (top + np.arange(count) + 0.5) * settings.binning - 0.5


def _tabulated_nm(
    table: Sequence[tuple[float, float]], camera: str, rows: np.ndarray, sensor_height: int
) -> tuple[float, ...]:
    from scipy.interpolate import CubicSpline

    first, last = table[0][0], table[-1][0]
    if (first, last) != (0, sensor_height - 1):
        raise InputError(
            f"The wavelength table of camera '{camera}' runs from row {first:g} to {last:g}, but its sensor "
            f"has rows 0 to {sensor_height - 1}: give the whole sensor's, unbinned and counted from 0."
        )
    return tuple(CubicSpline(*np.transpose(table))(rows).round(3).tolist())


def _image(acquisition: Acquisition, instrument: Instrument, camera: str, sensor: Sensor) -> ImageDescription:
    rig, spec, bands = instrument.rig, instrument.rig.cameras[camera], acquisition.bands
    settings, lines, (rows, columns) = acquisition.settings, acquisition.lines, sensor.shape
    pixel_um = acquisition.pixel_size_um or spec.pixel_size_um
    across_um = along_um = pixel_um and pixel_um * settings.binning
    shape = len(acquisition.bands or (None,)), rows, columns
    if lines and spec.spectrograph:
        shape, along_um = (rows, lines.count, columns), lines.step_um / spec.spectrograph.magnification
        if table := spec.spectrograph.wavelengths_nm:
            bands = _tabulated_nm(
                table, camera, sensor_rows(settings, rows), instrument.sensor_shape(camera)[0]
            )
    return ImageDescription(
        name=acquisition.name,
        mode=acquisition.mode,
        sweep="lines" if lines else "bands",
        shape=shape,
        dtype=sensor.dtype,
        wavelengths_nm=bands,
        adaptive=acquisition.adaptive,
        pixel_size_um=(along_um, across_um) if along_um and across_um else None,
        saturation=sensor.saturation,
        bayer=spec.bayer and shifted_mosaic(spec.bayer, *(settings.crop or (0, 0))[:2]),
        white_reflectance=white_reflectance(rig, acquisition, bands, shape[0]),
    )
