"""A class map on disk, as an image that any viewer opens."""

from pathlib import Path

from ..protocols.errors import InputError
from ..protocols.frames import ClassMap
from .files import check_free, new_path


def check_map_path(path: Path) -> None:
    """Refuses a name that `write_map` would refuse, before the work starts."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"A map is a TIFF image: end its name in .tif, not {path.name}.")
    check_free(path)


def write_map(class_map: ClassMap, path: Path | str) -> None:
    """Writes the labels, 0 for unclassified, with the map's header as JSON in the description."""
    import tifffile

    check_map_path(Path(path))
    with new_path(Path(path)) as draft:
        tifffile.imwrite(
            draft,
            class_map.labels,
            photometric="minisblack",
            compression="zlib",
            metadata=class_map.header.model_dump(mode="json"),
        )
