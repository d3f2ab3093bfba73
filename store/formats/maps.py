"""A class map on disk, as an image that any viewer opens."""

from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ...protocols.frames import ClassMap
from ..files import check_free, new_path


def check_map_path(path: Path, overwrite: bool = False) -> None:
    """Refuses a name that `write_map` would refuse, before the work starts."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"A map is a TIFF image: end its name in .tif, not {path.name}.")
    check_free(path, overwrite)


def write_map(class_map: ClassMap, path: Path | str, overwrite: bool = False) -> None:
    """Writes a map's labels as TIFF, 0 for unclassified, with its header as JSON in the description.

    Args:
        class_map: What `classify` gave.
        path: A name that ends in .tif.
        overwrite: Replace the file if it exists.
    """
    header = class_map.header
    write_label_image(
        class_map.labels, header.model_dump(mode="json"), Path(path), overwrite, header.pixel_size_um
    )


def read_map_classes(path: Path) -> dict[int, str] | None:
    """Gives the classes of a model's map that Bandloom wrote, and None for any other file."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            facts = (tiff.shaped_metadata or [{}])[0]
        names = dict(zip(facts["classes"], facts["class_names"], strict=True))
    except (OSError, ValueError, KeyError):
        return None
    return names if facts.keys() & {"bands_used", "classified"} else None


def write_label_image(
    values: np.ndarray,
    facts: dict[str, Any],
    path: Path,
    overwrite: bool = False,
    pixel_size_um: tuple[float, float] | None = None,
) -> None:
    import tifffile

    check_map_path(path, overwrite)
    with new_path(path, overwrite) as draft:
        tifffile.imwrite(
            draft,
            values,
            photometric="minisblack",
            compression="zlib",
            metadata=facts,
            ome=False,  # Under a name in .ome.tif, tifffile would add an id with the MAC address.
            **resolution_tags(pixel_size_um),
        )


def resolution_tags(pixel_size_um: tuple[float, float] | None) -> dict[str, Any]:
    """Gives the arguments with which tifffile records a pixel size."""
    if not pixel_size_um:
        return {}
    return {"resolution": (1e4 / pixel_size_um[1], 1e4 / pixel_size_um[0]), "resolutionunit": "centimeter"}
