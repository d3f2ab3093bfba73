"""What `train`, `scan` and `classify` do differently for a model that judges regions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...protocols.errors import InputError
from ..output import emit

if TYPE_CHECKING:
    from ...protocols.data.cube import FrameSource
    from ...protocols.frames import Finding
    from ...protocols.models.model import Model, RegionHeader
    from ...protocols.models.regions import Verdict
    from ...protocols.scan import Region

Regions = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Outlines for a region model to judge; name the normal one 'reference'."
    ),
]


def read_scan_regions(path: Path, shape: tuple[int, int] | None = None) -> "tuple[Region, ...]":
    from ...store.labels import read_regions
    from ...store.labels.regions import outlined

    return outlined(read_regions(path, shape))


def check_model_kind(model: Path, map_file: Path | None, regions: Path | None) -> None:
    """Refuses outputs that the model cannot give, so that nobody scans for them."""
    from ...store.model import load_model

    by_region = load_model(model).header.kind == "regions"
    if by_region and map_file:
        raise InputError(f"{model} judges regions, and gives no map: leave out --map.")
    if regions and not by_region:
        raise InputError(f"{model} classifies pixels, and judges no regions: leave out --regions.")


def classify_regions(cube: "FrameSource", model: "Model", regions: Path | None, as_json: bool) -> None:
    from ...analysis.regions.scans import judge_regions, scan_of

    scan = scan_of(cube)
    drawn = read_scan_regions(regions, scan.description.image().shape[1:]) if regions else None
    verdicts = judge_regions(scan, model, drawn)
    emit(as_json, {"map": None, "verdicts": [each.model_dump() for each in verdicts]}, verdict_rows(verdicts))


def verdicts_among(findings: "Sequence[Finding]") -> "list[Verdict]":
    from ...protocols.models.regions import VERDICTS, Verdict

    values = (each.value for each in findings if each.name == VERDICTS)
    return [Verdict.model_validate(each) for value in values if isinstance(value, list) for each in value]


def verdict_rows(verdicts: "Sequence[Verdict]") -> dict[str, str]:
    rows = {}
    for each in verdicts:
        chances = ", ".join(f"{name} {chance:.1%}" for name, chance in each.probabilities.items())
        said = f"no verdict: {each.reason}" if each.reason else f"{each.class_name} ({chances})"
        rows[f"Region {each.region}"] = said
    notes = dict.fromkeys(note for each in verdicts for note in each.notes)
    return rows | ({"Note": " ".join(notes)} if notes else {})


def report_model(header: "RegionHeader", path: Path, as_json: bool) -> None:
    chosen, images = header.subsets[header.chosen], [image.name for image in header.needed]
    result: dict[str, Any] = {"model": str(path.absolute()), "bands_nm": None, "images": images}
    result |= chosen.model_dump() | header.model_dump(
        include={"classes", "class_names", "subjects", "accuracy", "interval"}
    )
    emit(as_json, result, {"Model": path, **header.facts()})
