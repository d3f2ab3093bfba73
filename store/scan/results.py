"""What the stages made of a scan, kept beside its frames."""

import json
from pathlib import Path

import tifffile

from ...protocols.errors import DamagedError
from ...protocols.frames import ClassMap, Finding, MapHeader
from ..files import make_folder, new_path, remove, write_durably
from ..windows import patiently
from .layout import RESULTS

MAP = "map.tif"


def save_map(scan: Path, class_map: ClassMap) -> None:
    """One TIFF: the labels, then the probabilities."""
    path = scan / RESULTS / MAP
    make_folder(path.parent)
    with new_path(path, overwrite=True) as draft, tifffile.TiffWriter(draft) as tiff:
        tiff.write(class_map.labels, metadata={"bandloom": class_map.header.model_dump(mode="json")})
        tiff.write(class_map.probabilities, photometric="minisblack")


def has_map(scan: Path) -> bool:
    return (scan / RESULTS / MAP).is_file()


def load_map(scan: Path) -> ClassMap:
    path = scan / RESULTS / MAP
    try:
        with patiently(tifffile.TiffFile, path) as tiff:
            header = MapHeader.model_validate((tiff.shaped_metadata or [{}])[0]["bandloom"])
            return ClassMap(header, tiff.series[0].asarray(), tiff.series[1].asarray())
    except (ValueError, LookupError) as error:
        raise DamagedError(f"{path} is damaged: make the map again with `bandloom classify`.") from error


def save_finding(scan: Path, finding: Finding) -> None:
    path = scan / RESULTS / "findings" / finding.acquisition / f"{finding.name}.json"
    write_durably(path, finding.model_dump_json().encode())


def load_findings(scan: Path) -> list[Finding]:
    paths = sorted((scan / RESULTS / "findings").glob("*/[!.]*.json"))
    return [Finding.model_validate(json.loads(patiently(path.read_bytes))) for path in paths]


def forget(scan: Path) -> None:
    """Results are derived from the frames, and are wrong once those change."""
    remove(scan / RESULTS)
