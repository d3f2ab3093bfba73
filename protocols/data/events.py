"""Expands an acquisition into events, one for each frame, from the plan and the rig file alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..errors import InputError
from ..frames import FIRST_CUBE, CubeIndex
from ..plan import Acquisition
from ..rig import Band, Rig
from .image import WAVELENGTH_TOLERANCE_NM

State = float | str
"""Where a device is told to be: a wavelength in nm, a position in µm, or a position's name."""


@dataclass(frozen=True)
class Channel:
    """The light that a frame records, and how the rig selects it."""

    centre_nm: float | None = None
    """None for a frame that is not of one band."""
    width_nm: float | None = None
    """Full width at half maximum, where the rig file states it."""
    lamp: str | None = None
    """Without one, every shutter stays closed."""
    states: Mapping[str, State] = field(default_factory=dict)
    """By device."""


@dataclass(frozen=True)
class Event:
    """What one frame needs."""

    index: int
    """The band, or line, within its cube."""
    channel: Channel = Channel()
    positions_um: Mapping[str, float] = field(default_factory=dict)
    """By motorised stage. The first is the one that the frame's header records."""
    at: CubeIndex = FIRST_CUBE
    earliest_s: float = 0.0
    """It is not exposed sooner after the start of its job."""
    targets: dict[str, State] = field(init=False, compare=False)
    """Every device that it drives, and where to."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "targets", {**self.channel.states, **self.positions_um})

    @property
    def band(self) -> float:
        """What exposures are looked up by; frames that are not of one band all count as band 0."""
        return self.channel.centre_nm or 0.0

    @property
    def at_band(self) -> str:
        """Names its band in a message."""
        return f" at {self.band:g} nm" if self.band else ""

    @property
    def in_place(self) -> "Event":
        """The same event without its positions, to be taken wherever the motorised stages stand."""
        return replace(self, positions_um={})

    def lit_by(self, lamp: str | None) -> "Event":
        return replace(self, channel=replace(self.channel, lamp=lamp))


def expand(acquisition: Acquisition, rig: Rig) -> tuple[Event, ...]:
    """Gives the acquisition's events in the order of taking, or says why this rig cannot take it."""
    acquisition = with_fixed_bands(acquisition, rig)
    camera = camera_of(acquisition, rig)
    if acquisition.lines and not rig.cameras[camera].spectrograph:
        raise InputError(f"it takes lines, but camera '{camera}' has no spectrograph in the rig.")
    channels, places = _channels(acquisition, camera, rig), _positions(acquisition, camera, rig)
    pairs = ((channel, positions) for positions in places for channel in channels)
    return tuple(Event(index, *pair) for index, pair in enumerate(pairs))


def camera_of(acquisition: Acquisition, rig: Rig) -> str:
    if acquisition.camera is None and len(rig.cameras) == 1:
        return next(iter(rig.cameras))
    if acquisition.camera is None or acquisition.camera not in rig.cameras:
        raise InputError(f"set camera to one of {', '.join(rig.cameras)}.")
    return acquisition.camera


def fixed_wheels(acquisition: Acquisition, rig: Rig) -> dict[str, int]:
    """Gives the position of each wheel that stays still throughout the acquisition."""
    selector = rig.cameras[camera_of(acquisition, rig)].filter if acquisition.bands else None
    names = [name for name in {**rig.wheels, **acquisition.wheels} if name != selector]
    return {name: wheel_position(rig, name, acquisition.wheels.get(name)) for name in names}


def wheel_position(rig: Rig, wheel: str, position: str | None) -> int:
    if wheel not in rig.wheels:
        raise InputError(f"the rig has no wheel '{wheel}' (it has: {', '.join(rig.wheels) or 'none'}).")
    positions = rig.wheels[wheel].positions
    if position is not None and position not in positions:
        raise InputError(f"wheel '{wheel}' holds {', '.join(positions)}, and no '{position}'.")
    return positions.index(position) if position else 0


def with_fixed_bands(acquisition: Acquisition, rig: Rig) -> Acquisition:
    """Gives an acquisition that lists no bands all those of its camera's wheel or LEDs, shortest first."""
    camera = acquisition.camera or next(iter(rig.cameras))
    if acquisition.bands or acquisition.lines or camera not in rig.cameras:
        return acquisition
    selector, bands = rig.cameras[camera].filter, rig.bands_of(camera)
    # It is one frame, through a named position or under a named lamp.
    if not bands or (selector in acquisition.wheels if selector else acquisition.lamp):
        return acquisition
    return acquisition.replace(bands=sorted(band.centre_nm for band in bands.values()))


def _channels(acquisition: Acquisition, camera: str, rig: Rig) -> list[Channel]:
    """Gives an acquisition's channels. This is the one place that knows which device selects a band."""
    selector, fixed = rig.cameras[camera].filter, rig.bands_of(camera)
    wheels = {name: rig.wheels[name].positions[at] for name, at in fixed_wheels(acquisition, rig).items()}
    if not acquisition.bands:
        if selector in rig.filters:
            raise InputError(f"give bands, since camera '{camera}' looks through filter '{selector}'.")
        return [Channel(lamp=_lamp(acquisition, rig, None), states=wheels)]
    if not (selector or fixed):
        raise InputError(f"it takes bands, but camera '{camera}' has no filter in the rig.")
    if selector in acquisition.wheels:
        raise InputError(f"wheel '{selector}' selects its bands, so give bands or a position, not both.")
    if not selector and acquisition.lamp:
        raise InputError("each band is lit by its own LED, so give bands or a lamp, not both.")

    def channel(nm: float) -> Channel:
        if selector and not fixed:
            return Channel(nm, None, _lamp(acquisition, rig, nm), {selector: nm, **wheels})
        name = _fixed_band(nm, fixed, f"wheel '{selector}'" if selector else "the rig's LEDs")
        if selector:
            return Channel(nm, fixed[name].width_nm, _lamp(acquisition, rig, nm), {selector: name, **wheels})
        return Channel(nm, fixed[name].width_nm, name, wheels)

    return [channel(nm) for nm in acquisition.bands]


def _fixed_band(nm: float, bands: Mapping[str, Band], source: str) -> str:
    for name, band in bands.items():
        if abs(band.centre_nm - nm) <= WAVELENGTH_TOLERANCE_NM:
            return name
    known = ", ".join(f"{each:g}" for each in sorted(band.centre_nm for band in bands.values()))
    raise InputError(f"{nm:g} nm is no band of {source} ({known} nm).")


def _positions(acquisition: Acquisition, camera: str, rig: Rig) -> list[dict[str, float]]:
    spectrograph, lines = rig.cameras[camera].spectrograph, acquisition.lines
    if not spectrograph:
        return [{}]
    if not lines:
        raise InputError(f"give lines, since camera '{camera}' looks through a spectrograph.")
    low, high = rig.stages[spectrograph.stage].limits_um
    last = lines.position_um(lines.count - 1)
    if lines.start_um < low or last > high:
        raise InputError(
            f"its lines, {lines.start_um:g} to {last:g} µm, "
            f"leave the {low:g} to {high:g} µm of stage '{spectrograph.stage}'."
        )
    return [{spectrograph.stage: lines.position_um(index)} for index in range(lines.count)]


def _lamp(acquisition: Acquisition, rig: Rig, nm: float | None) -> str:
    if acquisition.lamp is not None:
        if acquisition.lamp not in rig.lamps:
            raise InputError(f"lamp '{acquisition.lamp}' is not one of {', '.join(rig.lamps)}.")
        return acquisition.lamp
    for name, lamp in rig.lamps.items():
        if lamp.covers(nm):
            return name
    raise InputError(f"no lamp's range_nm covers {f'{nm:g} nm' if nm else 'it'}; name one with 'lamp'.")
