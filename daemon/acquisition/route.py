"""An acquisition of a plan, resolved against the connected rig and checked before any light is used."""

from dataclasses import dataclass

import numpy as np

from ...drivers.interfaces import Sensor
from ...protocols.errors import InputError
from ...protocols.image import ImageDescription
from ...protocols.plan import Acquisition
from ...protocols.rig import CameraSpec, Rig
from .instrument import Instrument

CONFIGURE_DEADLINE_S = 60.0


@dataclass(frozen=True)
class Step:
    """What one frame needs."""

    index: int
    wavelength_nm: float
    lamp: str


@dataclass(frozen=True)
class Route:
    acquisition: Acquisition
    camera: str
    camera_spec: CameraSpec
    filter: str
    sensor: Sensor
    steps: tuple[Step, ...]
    image: ImageDescription
    camera_conditions: dict[str, str]
    """What a dark must share with the scan."""
    conditions: dict[str, str]
    """What a white must share with the scan."""

    @property
    def exposure_limits_ms(self) -> tuple[float, float]:
        fixed = self.acquisition.exposure_ms
        return (
            (fixed, fixed) if fixed else (self.camera_spec.min_exposure_ms, self.acquisition.max_exposure_ms)
        )


def resolve(acquisition: Acquisition, instrument: Instrument) -> Route:
    rig = instrument.rig
    camera = _camera(acquisition, rig)
    spec = rig.cameras[camera]
    if spec.filter is None or acquisition.bands is None:
        raise InputError(f"'{acquisition.name}' takes bands, but camera '{camera}' has no filter in the rig.")
    _check_bands(acquisition, spec.filter, instrument.filters[spec.filter].range_nm)
    _check_exposure(acquisition, camera, spec)
    steps = tuple(Step(index, nm, _lamp(acquisition, rig, nm)) for index, nm in enumerate(acquisition.bands))
    sensor = configure(instrument, camera, acquisition)
    settings = acquisition.settings
    pixel_um = spec.pixel_size_um and spec.pixel_size_um * settings.binning
    image = ImageDescription(
        name=acquisition.name,
        mode=acquisition.mode,
        shape=(len(steps), *sensor.shape),
        dtype=sensor.dtype,
        wavelengths_nm=acquisition.bands,
        pixel_size_um=(pixel_um, pixel_um) if pixel_um else None,
        saturation=sensor.saturation,
        white_reflectance=_white_reflectance(rig, acquisition.bands),
    )
    camera_conditions = {
        "camera": f"{camera} ({instrument.cameras[camera].identity})",
        **{name: str(value) for name, value in settings},
        "frame size": "{1}x{0}".format(*sensor.shape),
        "saturation": str(sensor.saturation),
        **sensor.state,
    }
    conditions = {**camera_conditions, "filter": instrument.filters[spec.filter].identity}
    return Route(acquisition, camera, spec, spec.filter, sensor, steps, image, camera_conditions, conditions)


def configure(instrument: Instrument, camera: str, acquisition: Acquisition) -> Sensor:
    with instrument.deadline(camera, CONFIGURE_DEADLINE_S):
        return instrument.cameras[camera].configure(acquisition.settings)


def _camera(acquisition: Acquisition, rig: Rig) -> str:
    if acquisition.camera is None and len(rig.cameras) == 1:
        return next(iter(rig.cameras))
    if acquisition.camera is None or acquisition.camera not in rig.cameras:
        raise InputError(f"'{acquisition.name}': set camera to one of {', '.join(rig.cameras)}.")
    return acquisition.camera


def _check_bands(acquisition: Acquisition, name: str, range_nm: tuple[float, float]) -> None:
    low, high = range_nm
    for nm in acquisition.bands or ():
        if not low <= nm <= high:
            raise InputError(
                f"'{acquisition.name}': {nm:g} nm is outside the {low:g}-{high:g} nm of filter '{name}'."
            )


def _check_exposure(acquisition: Acquisition, camera: str, spec: CameraSpec) -> None:
    field = "exposure_ms" if acquisition.exposure_ms else "max_exposure_ms"
    if getattr(acquisition, field) < spec.min_exposure_ms:
        raise InputError(
            f"'{acquisition.name}': {field} is below the shortest exposure of camera '{camera}', "
            f"{spec.min_exposure_ms:g} ms."
        )


def _lamp(acquisition: Acquisition, rig: Rig, nm: float) -> str:
    if acquisition.lamp is not None:
        if acquisition.lamp not in rig.lamps:
            raise InputError(
                f"'{acquisition.name}': lamp '{acquisition.lamp}' is not one of {', '.join(rig.lamps)}."
            )
        return acquisition.lamp
    for name, lamp in rig.lamps.items():
        if lamp.range_nm is None or lamp.range_nm[0] <= nm <= lamp.range_nm[1]:
            return name
    raise InputError(f"'{acquisition.name}': no lamp's range_nm covers {nm:g} nm; name one with 'lamp'.")


def _white_reflectance(rig: Rig, bands: tuple[float, ...]) -> tuple[float, ...]:
    if not isinstance(rig.white_reflectance, tuple):
        return (rig.white_reflectance,) * len(bands)
    certified = np.array(sorted(rig.white_reflectance))
    return tuple(np.interp(bands, certified[:, 0], certified[:, 1]).tolist())
