"""The facts about a cube that `bandloom info` gives."""

import math
from typing import TYPE_CHECKING, Any

from ..protocols.data.cube import FrameSource
from ..protocols.errors import InputError
from .cubes import as_stored
from .formats.cube import ForeignCube
from .formats.referenced import ReferencedCube

if TYPE_CHECKING:
    from .scan import ScanCube


def summarise(cube: FrameSource, pixel: tuple[int, int] | None = None) -> dict[str, Any]:
    """Describes a cube as `bandloom info --json` does. What was not taken, or is not a number, is None.

    Args:
        cube: From `open`.
        pixel: The column and row whose spectrum, as stored, is wanted.
    """
    cube = as_stored(cube)
    image = cube.image
    facts = image.model_dump(
        mode="json", include={"shape", "dtype", "wavelengths_nm", "pixel_size_um", "mode"}
    )
    cube = cube.raw if isinstance(cube, ReferencedCube) else cube
    facts |= {
        "calibrated": bool(image.mode and not image.needs_references),
        "scale": image.scale,
        "products": [],
        "sizes": image.sizes,
    }
    facts["spectrum"] = pixel and _spectrum(cube, *pixel)
    if isinstance(cube, ForeignCube):
        source = cube.source
        return facts | {
            "dtype": source.dtype.name,
            "sizes": {**image.sizes, **source.further},
            "bad_bands": cube.bad_bands,
            "missing_bands": list(source.missing_bands),
            "no_data": next(iter(source.no_data), None),
            "remarks": source.remarks + [f"{source.unchosen} This is the first."] * bool(source.unchosen),
        }
    from .scan import ScanCube

    return facts | _scan_facts(cube) if isinstance(cube, ScanCube) else facts


def _spectrum(cube: FrameSource, x: int, y: int) -> list[float | None]:
    _, rows, columns = cube.image.shape
    if not (0 <= x < columns and 0 <= y < rows):
        raise InputError(
            f"Pixel {x},{y} is outside {cube.name}, which has {columns} columns and {rows} rows."
        )
    stored = cube.stored_spectrum if isinstance(cube, ForeignCube) else cube.spectrum
    missing = cube.source.missing_bands if isinstance(cube, ForeignCube) else ()
    values = enumerate(stored(x, y).tolist())
    return [value if math.isfinite(value) and band not in missing else None for band, value in values]


def _scan_facts(cube: "ScanCube") -> dict[str, Any]:
    from .scan import results

    scan, ending = cube.scan, cube.scan.journal.ending
    exposures = {header.index: header.exposure_ms for header in cube.headers}
    return {
        "sizes": scan.description.image(cube.image.name).sizes,
        "id": scan.description.id,
        "raw": scan.description.raw,
        "subject": scan.description.subject,
        "acquisitions": [image.name for image in scan.description.images],
        "products": [each.model_dump(mode="json") for each in results.list_products(scan.path)],
        "complete": scan.complete,
        "state": ending.state if ending else "incomplete",
        "reason": ending and ending.reason,
        "frames_stored": len(scan.journal.headers),
        "exposures_ms": [exposures.get(index) for index in range(cube.image.frame_count)],
        "array": str(scan.array_path(cube.image.name, cube.at.p).absolute()),
    }
