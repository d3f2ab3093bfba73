"""Opens whatever a user gives as a cube, as its stored frames and their references."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..protocols.data.cube import Dark, FrameSource
from ..protocols.errors import InputError
from ..protocols.frames import CubeIndex, Frame
from .formats import wavelengths as given_wavelengths
from .formats.axes import parse_axes, parse_place
from .formats.cube import ForeignCube
from .formats.referenced import ReferencedCube
from .formats.registry import read_source, reader_for
from .formats.source import Hints
from .formats.values import declare_pixel_size, declare_values

if TYPE_CHECKING:
    from .scan import StoredScan


def open_cube(
    path: str | Path,
    acquisition: str | None = None,
    *,
    wavelengths: str | Path | Sequence[float] | None = None,
    variable: str | None = None,
    axes: str | None = None,
    white: str | Path | None = None,
    dark: str | Path | None = None,
    saturation: float | None = None,
    values: str | None = None,
    pixel_size: float | None = None,
    at: str | Mapping[str, int] | None = None,
    all_bands: bool = False,
) -> FrameSource:
    """Opens a scan's acquisition (the first, unless named), or another program's cube; see `docs/formats.md`.

    Bands that a file marks as bad are left out. With `all_bands` they keep their places, but give no frames.
    """
    path, place = Path(path), parse_place(at)
    if inside := next((up for up in path.resolve().parents[:2] if path.is_dir() and _is_scan(up)), None):
        # A scan's array, opened as plain Zarr, would lose its references.
        path, acquisition = inside, path.resolve().relative_to(inside).parts[0]
    if _is_scan(path):
        from .scan import StoredScan

        if any(
            option is not None
            for option in (wavelengths, variable, axes, white, dark, saturation, pixel_size)
        ):
            raise InputError(
                f"{path} is a Bandloom scan, with its own wavelengths and references: of the options for "
                "reading a cube it takes only `acquisition=` and `at=`."
            )
        if unknown := place.keys() - set(CubeIndex._fields):
            raise InputError(f"{path} has no axis '{min(unknown)}': `at=` takes t, p and z.")
        scan = StoredScan(path).cube(acquisition, CubeIndex(**place)).as_taken()
        if values and values.lower() != scan.image.mode:
            raise InputError(
                f"{path} is a Bandloom scan, which says itself what it holds: leave out `values=`."
            )
        return scan
    if acquisition is not None and path.exists():
        raise InputError(f"{path} is not a Bandloom scan, so it has no acquisition '{acquisition}'.")
    hints = Hints(variable, axes and parse_axes(axes), at=place)
    if isinstance(wavelengths, str) and given_wavelengths.is_unit(wavelengths):
        hints = replace(hints, unit=wavelengths)
    elif wavelengths is not None:
        hints = replace(hints, wavelengths_nm=given_wavelengths.from_user(wavelengths))

    def opened(place: Mapping[str, int]) -> FrameSource:
        source = read_source(path, replace(hints, at=place))
        source.wavelengths_nm = hints.wavelengths_nm or source.wavelengths_nm
        declare_pixel_size(source, pixel_size)
        declare_values(path, source, values)
        if white or dark or values:
            source.references = {}
        cube = ForeignCube(str(path), source, all_bands)
        cube.at = CubeIndex(*(place.get(axis, 0) for axis in CubeIndex._fields))
        cube.reopen = lambda index: opened({**place, **index._asdict()})
        references = source.references or {"white": white, "dark": dark}
        if any(references.values()) and (source.notes.values or values) and source.notes.calibrated:
            raise InputError(f"{path} is calibrated already, so it takes no `white=` or `dark=`.")
        return _with_references(cube, references, hints, saturation)

    return opened(place)


def _with_references(
    cube: ForeignCube, references: Mapping[str, str | Path | None], hints: Hints, saturation: float | None
) -> FrameSource:
    path, counts_of = Path(cube.name), cube.source.notes.counts_of
    if not any(references.values()):
        cube.references = _LeftBehind(path) if counts_of else None
        cube.image = cube.image.replace(saturation=saturation or cube.image.saturation)
        return cube
    if not all(references.values()):
        raise InputError(
            "Give both `white=` and `dark=`; use `dark='none'` if the dark is already subtracted."
        )
    if counts_of:
        # Its exposure and gain differ from band to band, which one white and one dark cannot allow for.
        raise _LeftBehind(path).error
    given = {
        kind: _reference(Path(str(file)), path, replace(hints, at={}))
        for kind, file in references.items()
        if kind == "white" or str(file).lower() != "none"
    }
    return ReferencedCube(cube, given["white"], given.get("dark"), saturation, given.get("white_dark"))


def foreign_cube(cube: FrameSource) -> ForeignCube | None:
    """The other program's file behind a cube, if that is what it was opened from."""
    cube = as_stored(cube)
    cube = cube.raw if isinstance(cube, ReferencedCube) else cube
    return cube if isinstance(cube, ForeignCube) else None


def as_stored(cube: FrameSource) -> FrameSource:
    """The stored frames behind a lazy cube; any other source is returned as it is."""
    return getattr(cube, "stored", cube)


def files_read(cube: FrameSource) -> list[Path]:
    """Lists what a cube was opened from, with its white and dark, and both files of an ENVI pair."""
    cube = as_stored(_underived(cube))
    paths = [Path(part.name) for part in (cube.parts if isinstance(cube, ReferencedCube) else [cube])]
    for path in list(paths):
        with suppress(InputError, OSError):
            paths += reader_for(path).files_read(path)
    return paths


def stored_scan(cube: FrameSource) -> "StoredScan | None":
    """The scan that a cube is part of, or was joined from."""
    return getattr(cube, "scan", None)


def recorded_subject(cube: FrameSource) -> str:
    """The subject that a scan was taken under, which its exports keep; else empty."""
    cube = _underived(cube)
    if file := foreign_cube(cube):
        return file.source.notes.subject or ""
    scan = stored_scan(as_stored(cube))
    return scan.description.subject if scan else ""


def _underived(cube: FrameSource) -> FrameSource:
    """The cube that a cropped, smoothed or otherwise derived one comes from."""
    parent = getattr(as_stored(cube), "parent", None)
    return cube if parent is None else _underived(parent)


def _is_scan(path: Path) -> bool:
    """Whether a path is a Bandloom scan. Spares a file the time that the Zarr library takes to load."""
    if not path.is_dir():
        return False
    from .scan import is_scan

    return is_scan(path)


def _reference(path: Path, cube: Path, hints: Hints) -> ForeignCube:
    """Opens a reference: `white.mat`, or `file.mat:white` for one variable of several."""
    file, _, variable = path.name.rpartition(":")
    if file and not path.exists():
        path = path.with_name(file)
    elif path == cube:
        raise InputError(
            f"{path} is the cube itself: name the reference's variable, as in {path.name}:white."
        )
    if _is_scan(path):
        raise InputError(f"{path} is a Bandloom scan, and cannot be another instrument's reference.")
    source = read_source(path, replace(hints, variable=variable if file else None))
    if source.unchosen:
        raise InputError(f"{path} holds several cubes, and a reference is one: save that on its own.")
    if source.wavelengths_nm and len(source.wavelengths_nm) != source.size("b"):
        source.wavelengths_nm = None
    return ForeignCube(str(path), source, all_bands=True)


class _LeftBehind:
    """The references of a scan that was exported as raw counts."""

    def __init__(self, path: Path) -> None:
        self.error = InputError(
            f"{path} holds a scan's raw counts, without its references: use the scan itself, "
            "or export it with `bandloom convert --reflectance`."
        )

    def dark(self, index: int) -> Dark:
        raise self.error

    def white(self, index: int) -> Frame:
        raise self.error
