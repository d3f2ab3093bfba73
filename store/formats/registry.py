"""The table of cube formats. A format is one module of this folder and one line here."""

import importlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ...protocols.errors import InputError

# Commands' help lists the formats, and must not wait for numpy.
if TYPE_CHECKING:
    from .source import ArraySource, Hints


@dataclass(frozen=True)
class Format:
    """A format's name and endings. Its module is imported only once a path may be of this format.

    The module has `read(path, hints) -> ArraySource`, and as needed:

    - `write(cube: Export, *paths)`, which fills a path for each file that is written;
    - `recognises(path) -> bool`, where the ending is not enough to tell;
    - `files_read(path)` and `files_written(path)`, where a cube is several files. The first one
      written is put in place last, so that a cube which opens is whole.
    """

    name: str
    module: str
    reads: tuple[str, ...]
    """Lower-case endings; `/` stands for any folder, and `*` for any file that the module recognises."""
    writes: tuple[str, ...] = ()

    def load(self) -> ModuleType:
        return importlib.import_module(self.module, __package__)

    def recognises(self, path: Path) -> bool:
        name = "/" if path.is_dir() else path.name.lower()
        if not (name.endswith(self.reads) or ("*" in self.reads and path.is_file())):
            return False
        return getattr(self.load(), "recognises", bool)(path)

    def files_read(self, path: Path) -> list[Path]:
        return getattr(self.load(), "files_read", lambda path: [path])(path)

    def files_written(self, path: Path) -> list[Path]:
        return getattr(self.load(), "files_written", lambda path: [path])(path)


# The first that recognises a path reads it, so the least particular come last.
FORMATS = [
    Format("NDTiff", ".ndtiff", ("/", "*")),
    Format(
        "TIFF",
        ".tiff",
        (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".qptiff"),
        writes=(".ome.tif", ".tif", ".tiff"),
    ),
    Format("Leica LIF", ".lif", (".lif",)),
    Format("Zeiss CZI", ".czi", (".czi",)),
    Format("Nikon ND2", ".nd2", (".nd2",)),
    Format("photographs", ".photograph", (".png", ".jpg", ".jpeg", ".bmp")),
    Format("MATLAB", ".matlab", (".mat",), writes=(".mat",)),
    Format("NumPy", ".npy", (".npy", ".npz")),
    Format("HDF5 and NetCDF", ".hdf5", (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".cdf")),
    Format("OME-Zarr", ".omezarr", ("/",), writes=(".zarr",)),
    Format("ENVI", ".envi", (".hdr", "*"), writes=(".hdr", ".img", ".dat", ".raw", ".bsq", ".envi")),
    Format("TIVITA's SpecCube.dat", ".tivita", ("/", "*")),
    Format("a Specim capture folder", ".specim", ("/",)),
    Format("a Micro-Manager folder", ".micromanager", ("/",)),
    Format("a folder of bands", ".folder", ("/",)),
]


def reader_for(path: Path) -> Format:
    """Finds the format of a file or folder, or raises an `InputError` that lists the known ones."""
    if not path.exists():
        raise InputError(f"{path} does not exist: check the path.")
    if found := next((each for each in FORMATS if each.recognises(path)), None):
        return found
    known = ", ".join(_listed(each.name, each.reads) for each in FORMATS)
    raise InputError(f"{path} is in none of the formats that Bandloom reads: its own scans, {known}.")


def writer_for(path: Path) -> Format:
    """Finds the format that a name's ending asks for, or raises an `InputError` that lists the endings."""
    if found := next((each for each in FORMATS if path.name.lower().endswith(each.writes)), None):
        return found
    raise InputError(f"{path.name} has no ending that Bandloom writes. A cube is one of {written_formats()}.")


def written_formats() -> str:
    return ", ".join(_listed(each.name, each.writes[:1]) for each in FORMATS if each.writes)


def read_source(path: Path, hints: "Hints") -> "ArraySource":
    """Opens another program's cube, without reading its pixels."""
    from .source import reading, say, stopped_early
    from .wavelengths import SHORTEST_NM, rounds

    found = reader_for(path)
    with reading(path, found.name), warnings.catch_warnings(action="ignore"):
        source = found.load().read(path, hints)
    nm = source.wavelengths_nm
    # One of our own plans may take a band twice.
    repeats = nm and len(set(nm)) < len(nm) and not source.notes.values
    if nm and repeats and (count := rounds(nm)) > 1 and not (hints.axes or hints.wavelengths_nm):
        raise InputError(
            f"{path} goes through the same wavelengths {count} times, so it holds {count} cubes: "
            "save each on its own. If it is one cube, give `wavelengths=`."
        )
    if repeats or (nm and min(nm) < SHORTEST_NM):
        source.wavelengths_nm = None
    if missing := len(source.missing_bands):
        source.remarks.append(stopped_early(path, source.size("b") - missing, source.size("b")))
    for remark in source.remarks:
        say(remark)
    return source


def _listed(name: str, endings: tuple[str, ...]) -> str:
    shown = ", ".join(ending for ending in endings if ending not in ("/", "*"))
    return f"{name} ({shown})" if shown else name
