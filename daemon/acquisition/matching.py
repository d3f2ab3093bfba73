"""Finding the references that fit an acquisition, or saying why none does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...protocols.errors import BandloomError, InputError
from ...protocols.image import WAVELENGTH_TOLERANCE_NM
from ...protocols.scan import ReferenceKind
from ...store.scan import ScanCube, StoredScan
from .route import Route


@dataclass(frozen=True)
class Match:
    cube: ScanCube
    indices: tuple[int, ...]
    """The reference's frames that the acquisition needs, in its order."""


def needed(route: Route) -> tuple[ReferenceKind, ...]:
    return ("dark",) if route.acquisition.mode == "fluorescence" else ("dark", "white")


def find(folder: Path, kind: ReferenceKind, route: Route) -> Match:
    """The newest reference of that kind that fits."""
    first_misfit = None
    for path in sorted(folder.glob(f"{kind}/[!.]*"), reverse=True):
        try:
            scan = StoredScan(path)
        except BandloomError:
            continue
        for image in scan.description.images if scan.complete else ():
            try:
                return _match(scan.cube(image.name), route)
            except InputError as misfit:
                first_misfit = first_misfit or f"the newest does not fit, as {misfit}"
    raise InputError(
        f"'{route.acquisition.name}' needs a {kind} reference, and {first_misfit or 'there is none'}. "
        f"Take one with `bandloom reference {kind}`, giving it the same plan or bands."
    )


def check_still_fits(kept: ScanCube, route: Route) -> None:
    try:
        _match(kept, route)
    except InputError as misfit:
        kind = kept.scan.description.kind
        raise InputError(
            f"The scan cannot be continued: its {kind} reference no longer fits, as {misfit}."
        ) from None


def _match(reference: ScanCube, route: Route) -> Match:
    description = reference.scan.description
    taken = description.conditions[reference.image.name]
    wanted = route.camera_conditions if description.kind == "dark" else route.conditions
    for field, value in wanted.items():
        if taken.get(field) != value:
            raise InputError(f"its {field} was {taken.get(field, 'not set')} and is now {value}")
    if description.kind == "dark":
        return Match(reference, (0, 1))
    headers = reference.headers
    wavelengths = np.array([header.wavelength_nm for header in headers], float)
    indices = []
    for step in route.steps:
        header = headers[int(np.abs(wavelengths - step.wavelength_nm).argmin())]
        if abs((header.wavelength_nm or 0) - step.wavelength_nm) > WAVELENGTH_TOLERANCE_NM:
            raise InputError(f"its bands lack {step.wavelength_nm:g} nm")
        if header.lamp != step.lamp:
            raise InputError(f"its lamp at {step.wavelength_nm:g} nm was {header.lamp}, not {step.lamp}")
        indices.append(header.index)
    return Match(reference, tuple(indices))
