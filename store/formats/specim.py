"""A Specim capture folder: ENVI files of the raw cube, and of its white and dark references."""

from pathlib import Path

from . import envi
from .source import ArraySource, Hints, choose

PREFIXES = {"white": "whiteref_", "dark": "darkref_", "white_dark": "whitedarkref_"}


def recognises(path: Path) -> bool:
    return bool(_cubes(_headers(path)))


def files_read(path: Path) -> list[Path]:
    return [file for header in _headers(path).values() for file in envi.files_read(header)]


def read(path: Path, hints: Hints) -> ArraySource:
    headers = _headers(path)
    cubes = _cubes(headers)
    header = cubes[choose(path, list(cubes), hints.variable, "capture")]
    source = envi.read(header, hints)
    found = {kind: headers.get(prefix + header.stem.lower()) for kind, prefix in PREFIXES.items()}
    if found["white"] and found["dark"]:
        source.references = {kind: file for kind, file in found.items() if file}
    elif not source.notes.calibrated:
        source.remarks.append(
            f"{header} lacks a WHITEREF_ or DARKREF_ file of its name, so its values are read as stored."
        )
    return source


def _headers(path: Path) -> dict[str, Path]:
    """Finds a capture's headers, by their lower-case stems."""
    folder = next((each for each in path.iterdir() if each.name.lower() == "capture" and each.is_dir()), path)
    return {file.stem.lower(): file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() == ".hdr"}


def _cubes(headers: dict[str, Path]) -> dict[str, Path]:
    cubes = {
        file.stem: file for stem, file in headers.items() if not stem.startswith(tuple(PREFIXES.values()))
    }
    is_capture = len(cubes) < len(headers) or any(
        file.parent.name.lower() == "capture" for file in cubes.values()
    )
    return cubes if is_capture else {}
