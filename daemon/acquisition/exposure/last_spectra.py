"""The last spectrum seen along each light path, from which the next scan's exposures start."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat, TypeAdapter

from ....protocols.home import Home
from ..engine.resolution import ResolvedAcquisition
from .auto_exposure import Spectrum

_FORMAT = TypeAdapter(dict[FiniteFloat, Annotated[float, Field(gt=-50, lt=50)]])


def recall(home: Home, resolved: ResolvedAcquisition) -> Spectrum:
    """Loads the last spectrum. One that is missing or damaged costs a few retakes and no more."""
    try:
        return _FORMAT.validate_json(_file(home, resolved).read_bytes())
    except (OSError, ValueError):
        return {}


def remember(home: Home, resolved: ResolvedAcquisition, spectrum: Spectrum) -> None:
    with suppress(OSError):
        _file(home, resolved).parent.mkdir(parents=True, exist_ok=True)
        _file(home, resolved).write_bytes(_FORMAT.dump_json(dict(spectrum)))


def _file(home: Home, resolved: ResolvedAcquisition) -> Path:
    light_path = (
        resolved.camera,
        resolved.acquisition.mode,
        resolved.acquisition.lamp,
        sorted(resolved.wheels.items()),
    )
    return home.root / "last-spectra" / f"{hashlib.sha256(repr(light_path).encode()).hexdigest()[:16]}.json"
