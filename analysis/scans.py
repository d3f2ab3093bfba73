"""A stored scan as a whole: its images through the stages, their join, and masks from one to another."""

from collections.abc import Container, Sequence

import numpy as np

from ..cubes.joined import kept_alignments, not_aligned
from ..pipeline.registration.multimodal.picture import square, warp_onto
from ..pipeline.runner import PipelineRunner
from ..pipeline.stage import Outputs
from ..protocols.data.registration import Alignment, LandmarkAlignment
from ..protocols.errors import InputError
from ..protocols.models.model import Model
from ..protocols.plan import JOINED
from ..protocols.rig import DEFAULT_STAGES
from ..protocols.scan import Region
from ..store.scan import StoredScan

PREPARING = ("calibrate", "register")


def process_scan(
    scan: StoredScan,
    model: Model | None = None,
    stages: Sequence[str] = DEFAULT_STAGES,
    only: Container[str] | None = None,
    classified: str | None = None,
    regions: Sequence[Region] | None = None,
    realign: bool = True,
) -> Outputs:
    """Runs the live stages on a stored scan; nothing is written. `only` names the images to read.

    A model applies to the image `classified`, else to the one that it did live, else to the first. `regions`
    replace the scan's own. Without `realign`, the alignments that were found live are reused.
    """
    description = scan.description if regions is None else scan.description.replace(regions=regions)
    if model:
        description = description.replace(
            classified=description.image(classified or description.classified).name
        )
    cubes = [scan.cube(image.name) for image in description.images if only is None or image.name in only]
    return PipelineRunner(model, stages).run(
        description,
        (frame for cube in cubes for frame in cube.frames()),
        lambda name: scan.cube(name).references,
        lambda: not scan.complete,
        ({} if realign else kept_alignments(scan, Alignment)) | kept_alignments(scan, LandmarkAlignment),
    )


def alignments(scan: StoredScan) -> dict[str, Alignment]:
    """Gives the alignment of each image but the first that has frames: as stored, or else found now."""
    kept = kept_alignments(scan, Alignment) | kept_alignments(scan, LandmarkAlignment)
    if all(image.name in kept for image in scan.description.images[1:]):
        return kept
    return Alignment.among(output for _, output in process_scan(scan, stages=PREPARING))


def carry(scan: StoredScan, pixels: np.ndarray, source: str, target: str | None = None) -> np.ndarray:
    """Warps a mask or picture from the registered image `source` onto `target` (the first unless named).

    Floats are interpolated, and NaN where `source` did not look; labels keep their values, and are 0 there.
    """
    start, end = scan.description.image(source), scan.description.image(target)
    if pixels.shape != start.shape[1:]:
        raise InputError(f"'{start.name}' has rows and columns {start.shape[1:]}, not {pixels.shape}.")
    return warp_onto(pixels, between(scan, source, target), end.shape[1:])


def between(scan: StoredScan, source: str, target: str | None = None) -> np.ndarray:
    """The 3x3 transform that takes the x, y of the registered image `target` to those of `source`."""
    description = scan.description
    start, end = description.image(source), description.image(target)
    join = description.plan and description.plan.join
    names = [join[0] if join and image.name == JOINED else image.name for image in (start, end)]
    if names[0] == names[1]:
        return np.eye(3)
    found = alignments(scan)

    def placing(name: str) -> np.ndarray:
        if name == description.image().name:
            return np.eye(3)
        if name not in found or found[name].transform is None:
            raise not_aligned(scan, name, found[name].problem if name in found else "it was not taken")
        return square(found[name].transform)

    return placing(names[0]) @ np.linalg.inv(placing(names[1]))
