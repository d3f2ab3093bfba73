"""Names the folders of a scan, and writes the Zarr groups that make them OME-Zarr."""

import json
from pathlib import Path
from typing import Any

from ...protocols.data.image import ImageDescription
from ...protocols.errors import DamagedError, InputError
from ...protocols.scan import FORMAT_VERSION, ScanDescription
from ..files import write_durably
from . import ome

# An acquisition's name never starts with an underscore, so these cannot collide with one.
JOURNAL = "_journal.jsonl"
REFERENCES = "_references"
RESULTS = "_results"
SUPERSEDED = "_superseded"
MODEL = "_model"


def is_scan(path: str | Path) -> bool:
    return (Path(path) / JOURNAL).is_file()


def image_group(image: ImageDescription, position: int) -> str:
    """OME-Zarr has no axis for positions, so each of several is an image of its own."""
    return f"{image.name}/p{position}" if image.size_p > 1 else image.name


def write_description(path: Path, description: ScanDescription) -> None:
    series = {image_group(image, p): image for image in description.images for p in range(image.size_p)}
    write_group(path, {"bioformats2raw.layout": 3}, bandloom=description.model_dump(mode="json"))
    write_group(path / "OME", {"series": list(series)})
    write_durably(path / "OME" / "METADATA.ome.xml", ome.xml(series))
    for name in {image.name for image in description.images} - series.keys():
        write_group(path / name, None)
    for name, image in series.items():
        write_group(path / name, ome.attributes(name, image), wavelengths_nm=image.wavelengths_nm)


def write_group(path: Path, ome: dict[str, Any] | None, **ours: Any) -> None:
    attributes = {"ome": {"version": "0.5", **ome}, **ours} if ome else ours
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_durably(path / "zarr.json", json.dumps(group).encode())


def read_description(path: Path) -> ScanDescription:
    """Reads any format. Format 1 is format 2 with one cube an image and no metadata for viewers."""
    if not is_scan(path):
        raise InputError(f"{path} is not a Bandloom scan: it has no {JOURNAL}.")
    try:
        written = json.loads((path / "zarr.json").read_bytes())["attributes"]["bandloom"]
        if written["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {written['format_version']}, and this Bandloom reads up to "
                f"{FORMAT_VERSION}: upgrade Bandloom."
            )
        return ScanDescription.model_validate(written)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path / 'zarr.json'} is missing or damaged: restore it from a copy.") from error
