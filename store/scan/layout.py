"""The folders of a scan, and the Zarr groups that make them OME-Zarr."""

import json
from pathlib import Path
from typing import Any

from ...protocols.data.image import ImageDescription
from ...protocols.errors import DamagedError, InputError
from ...protocols.scan import FORMAT_VERSION, ScanDescription
from ..files import write_durably

# An acquisition's name never starts with an underscore, so these cannot collide with one.
JOURNAL = "_journal.jsonl"
REFERENCES = "_references"
RESULTS = "_results"
SUPERSEDED = "_superseded"
MODEL = "_model"


def is_scan(path: str | Path) -> bool:
    return (Path(path) / JOURNAL).is_file()


def write_description(path: Path, description: ScanDescription) -> None:
    names = [image.name for image in description.images]
    write_group(path, {"bioformats2raw.layout": 3}, bandloom=description.model_dump(mode="json"))
    write_group(path / "OME", {"series": names})
    for image in description.images:
        write_image_group(path / image.name, image)


def write_image_group(path: Path, image: ImageDescription) -> None:
    unit = {"unit": "micrometer"} if image.pixel_size_um else {}
    scale = {"type": "scale", "scale": [1.0, *(image.pixel_size_um or (1.0, 1.0))]}
    multiscale = {
        "name": image.name,
        "axes": [
            {"name": "c", "type": "channel"},
            *({"name": axis, "type": "space", **unit} for axis in "yx"),
        ],
        "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
    }
    write_group(path, {"multiscales": [multiscale]}, wavelengths_nm=image.wavelengths_nm)


def write_group(path: Path, ome: dict[str, Any], **ours: Any) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"ome": {"version": "0.5", **ome}, **ours}}
    write_durably(path / "zarr.json", json.dumps(group).encode())


def read_description(path: Path) -> ScanDescription:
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
