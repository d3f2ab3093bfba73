"""A stored scan as a whole: its images through the stages, their join, and masks from one to another."""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from ..pipeline.registration.multimodal import warp as carrying
from ..pipeline.runner import PipelineRunner
from ..pipeline.stage import Outputs
from ..protocols.data.registration import ALIGNMENT, LANDMARK_ALIGNMENT, Alignment
from ..protocols.errors import InputError
from ..protocols.frames import Finding, Frame
from ..protocols.models.model import Model
from ..protocols.plan import JOINED
from ..protocols.rig import DEFAULT_STAGES
from ..protocols.scan import Region
from ..store.scan import StoredScan, results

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
    """What the live stages give, from the store; nothing is written. `only` names the images to read.

    A model applies to the image `classified`, else to the one that it did live, else to the first.
    `regions` replace the scan's own. Without `realign`, the alignments that were found live are reused.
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
        ({} if realign else _kept(scan, ALIGNMENT)) | _kept(scan, LANDMARK_ALIGNMENT),
    )


def alignments(scan: StoredScan) -> dict[str, Alignment]:
    """For each image but the first that has frames: as kept with the scan, or else found now."""
    kept = _kept(scan, ALIGNMENT) | _kept(scan, LANDMARK_ALIGNMENT)
    if all(image.name in kept for image in scan.description.images[1:]):
        return kept
    return {
        output.acquisition: Alignment.model_validate(output.value)
        for _, output in process_scan(scan, stages=PREPARING)
        if isinstance(output, Finding) and output.name == ALIGNMENT
    }


def carry(scan: StoredScan, pixels: np.ndarray, source: str, target: str | None = None) -> np.ndarray:
    """A mask or picture on the registered image `source`, put on `target` (the first image unless named).

    Floats are interpolated, and NaN where `source` did not look; labels keep their values, and are 0 there.
    """
    start, end = scan.description.image(source), scan.description.image(target)
    if pixels.shape != start.shape[1:]:
        raise InputError(f"'{start.name}' has rows and columns {start.shape[1:]}, not {pixels.shape}.")
    return carrying.carry(pixels, between(scan, source, target), end.shape[1:])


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
            raise _not_aligned(scan, name, found[name].problem if name in found else "it was not taken")
        return carrying.square(found[name].transform)

    return placing(names[0]) @ np.linalg.inv(placing(names[1]))


class JoinedCube:
    """Computed from the two stored images each time that it is read, just as it was live."""

    references = None

    def __init__(self, scan: StoredScan) -> None:
        self.scan = scan
        self.name = str(scan.path)
        self.image = scan.description.image(JOINED)

    def frames(self) -> Iterator[Frame]:
        plan = self.scan.description.plan
        assert plan and plan.join
        for _, output in process_scan(self.scan, stages=PREPARING, only=plan.join):
            if isinstance(output, Frame) and output.header.acquisition == JOINED:
                yield output
            elif isinstance(output, Finding) and (output.acquisition, output.name) == (
                plan.join[1],
                ALIGNMENT,
            ):
                alignment = Alignment.model_validate(output.value)
                if alignment.gain is None:
                    raise _not_aligned(self.scan, output.acquisition, alignment.problem)

    def band(self, index: int) -> np.ndarray:
        for frame in self.frames():
            if frame.header.index == index and frame.header.usable:
                return frame.pixels
        raise InputError(f"{self.name}: band {index} of '{JOINED}' was not taken, or could not be aligned.")

    def spectrum(self, x: int, y: int) -> np.ndarray:
        values = np.full(self.image.shape[0], np.nan, np.float32)
        for frame in self.frames():
            values[frame.header.index] = frame.pixels[y, x]
        return values


def _kept(scan: StoredScan, name: str) -> dict[str, Alignment]:
    findings = (each for each in results.load_findings(scan.path) if each.name == name)
    return {each.acquisition: Alignment.parse(each.value, f"{scan.path}, {name}") for each in findings}


def _not_aligned(scan: StoredScan, name: str, problem: str | None) -> InputError:
    return InputError(
        f"{scan.path}: '{name}' is not aligned: {problem}. Mark points in both images, and give them to "
        "`bandloom register --method landmarks`."
    )
