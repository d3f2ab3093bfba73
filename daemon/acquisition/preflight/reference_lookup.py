"""Finds the references that fit an acquisition, or says why none does."""

import math
from dataclasses import dataclass

import numpy as np

from ....protocols.data.image import WAVELENGTH_TOLERANCE_NM
from ....protocols.errors import BandloomError, InputError
from ....protocols.scan import ReferenceKind, ScanDescription
from ....store.scan import ScanCube, StoredScan
from ..engine.resolution import ResolvedAcquisition
from ..instrument import Instrument
from .ages import recall, steady_time

# As references of 0.2.0 name a setting of the simulated IIDC camera.
RENAMED: dict[tuple[str, str | None], str] = {("Video mode", "Y16"): "[f7-m0] 1032x778 Mono16"}
# A supply's measured power wanders a little; beyond this, someone has turned its knob.
WATTS_TOLERANCE = 0.02
# Those taken band by band, under the scan's own light.
LIT_KINDS = ("white", "blank", "flat")


@dataclass(frozen=True)
class Match:
    cube: ScanCube
    indices: tuple[int, ...]
    """The reference's frames that the acquisition needs, in its order."""


Matches = dict[ReferenceKind, Match]


def shared_conditions(kind: ReferenceKind, resolved: ResolvedAcquisition) -> dict[str, str]:
    return {"dark": resolved.camera_conditions, "wavelength": resolved.frame_conditions}.get(
        kind, resolved.conditions
    )


def find(kind: ReferenceKind, resolved: ResolvedAcquisition, instrument: Instrument) -> Match:
    """Finds the newest reference of that kind that fits. Ids rise, whatever the clock does."""
    first_misfit = None
    for path in sorted(instrument.home.references.glob(f"{kind}/[!.]*"), reverse=True):
        try:
            scan = StoredScan(path)
        except BandloomError:
            continue
        for name in _likeliest_first(scan.description, resolved) if scan.complete else ():
            try:
                return _match(kind, scan.cube(name), resolved, instrument)
            except InputError as misfit:
                first_misfit = first_misfit or f"the newest does not fit, as {misfit}"
        if _staleness(kind, scan.description, resolved, instrument) and first_misfit:
            break  # The rest are older still.
    raise InputError(
        f"'{resolved.acquisition.name}' needs a {kind} reference, and {first_misfit or 'there is none'}. "
        f"Take one with `bandloom reference {kind}`, giving it the same plan or bands."
    )


def kept(
    kind: ReferenceKind, resolved: ResolvedAcquisition, instrument: Instrument, scan: StoredScan
) -> Match:
    """Matches the reference that a scan holds, which will calibrate its new frames too."""
    try:
        return _match(kind, scan.reference(resolved.acquisition.name, kind), resolved, instrument)
    except InputError as misfit:
        raise InputError(
            f"The scan cannot be continued: its {kind} reference no longer fits, as {misfit}."
        ) from None


def check_unchanged(taken: dict[str, str], resolved: ResolvedAcquisition) -> None:
    """Refuses another lamp level or filter, which no reference of a fluorescence image may show."""
    try:
        _check_conditions(taken, resolved.conditions)
    except InputError as misfit:
        raise InputError(f"The scan cannot be continued, as {misfit}.") from None


def _likeliest_first(description: ScanDescription, resolved: ResolvedAcquisition) -> list[str]:
    """Orders a reference's images, so that the reason for a misfit is about the one that was meant."""

    def differences(name: str) -> int:
        return len(resolved.conditions.items() - description.conditions[name].items())

    return sorted((image.name for image in description.images), key=differences)


def _match(
    kind: ReferenceKind, reference: ScanCube, resolved: ResolvedAcquisition, instrument: Instrument
) -> Match:
    description = reference.scan.description
    taken = description.conditions[reference.image.name]
    indices = _lit_frames(reference, resolved, taken) if kind in LIT_KINDS else None
    _check_conditions(taken, shared_conditions(kind, resolved))
    if stale := _staleness(kind, description, resolved, instrument):
        raise InputError(stale)
    return Match(reference, indices or tuple(range(reference.image.frame_count)))


def _check_conditions(taken: dict[str, str], wanted: dict[str, str]) -> None:
    for field, value in wanted.items():
        wanders = field.startswith("watts of") and field in taken
        if wanders and math.isclose(float(taken[field]), float(value), rel_tol=WATTS_TOLERANCE):
            continue
        if RENAMED.get((field, taken.get(field)), taken.get(field)) != value:
            raise InputError(f"its {field} was {taken.get(field, 'not set')} and is now {value}")


def _lit_frames(reference: ScanCube, resolved: ResolvedAcquisition, taken: dict[str, str]) -> tuple[int, ...]:
    _check_conditions(taken, resolved.camera_conditions)
    headers = reference.headers
    bands = np.array([header.wavelength_nm or 0.0 for header in headers])
    indices = []
    for event in resolved.reference_events:
        nearest = int(np.abs(bands - event.band).argmin())
        if abs(bands[nearest] - event.band) > WAVELENGTH_TOLERANCE_NM:
            raise InputError(f"its bands lack {event.band:g} nm")
        if (lamp := headers[nearest].lamp) != event.channel.lamp:
            raise InputError(f"its lamp{event.at_band} was {lamp}, not {event.channel.lamp}")
        indices.append(headers[nearest].index)
    return tuple(indices)


def _staleness(
    kind: ReferenceKind, taken: ScanDescription, resolved: ResolvedAcquisition, instrument: Instrument
) -> str | None:
    if kind == "wavelength":
        return None
    if (started := recall(taken.started.timestamp(), taken.uptime)) is None:
        return "the computer's clock has been set back since, so its age is not known"
    field = "dark_max_age_h" if kind == "dark" else "white_max_age_h"
    age_h, limit_h = (steady_time() - started) / 3600, getattr(instrument.rig.safety, field)
    if age_h > limit_h:
        return f"it is {age_h:.1f} h old, and safety.{field} is {limit_h:g}"
    for lamp in resolved.lamps if kind != "dark" else ():
        record = instrument.lamps.book[lamp]
        if started < max(record.lit_at or 0, record.out_at or 0):
            return f"it was taken before lamp '{lamp}' was restarted"
    return None
