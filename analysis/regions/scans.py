"""The regions of a stored scan or a plain RGB image, through the stages that classify a live one."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ...pipeline.regions.features import Features
from ...pipeline.regions.inference import region_header
from ...pipeline.regions.stages import ClassifyRegions, MeasureRegions
from ...pipeline.runner import calibrated_frames
from ...protocols.data.cube import FrameSource
from ...protocols.data.image import COLOURS
from ...protocols.errors import InputError
from ...protocols.frames import Finding, Frame
from ...protocols.models.model import Model
from ...protocols.models.regions import VERDICTS, Verdict, colour_images
from ...protocols.scan import Region, ScanDescription
from ...store.cubes import as_stored, stored_scan
from ...store.scan import StoredScan
from ..scans import PREPARING, process_scan

PHOTOGRAPH = "photograph"


class Photograph:
    """Another program's RGB image, as a scan of one colour image."""

    def __init__(self, cube: FrameSource) -> None:
        self._cube, self.path = as_stored(cube), Path(cube.name)
        # Files often carry a printer's resolution, which says nothing of the subject.
        image = cube.image.calibrated().replace(name=PHOTOGRAPH, colour=True, pixel_size_um=None)
        self.description = ScanDescription(id=PHOTOGRAPH, started=datetime.now(UTC), images=(image,))

    def findings(self, stage: MeasureRegions, regions: Sequence[Region]) -> Iterator[Finding]:
        """Runs the image through a stage, and yields its findings.

        Whole numbers become shares of their type's range, and are clipped at its top.
        """
        image = self._cube.image
        whole = np.issubdtype(image.dtype, np.integer) and image.mode is None and image.scale == 1
        stage.start(self.description.replace(regions=regions))
        for frame in calibrated_frames(self._cube):
            values = frame.pixels
            if whole:
                values = values / np.float32(np.iinfo(image.dtype).max)
                values[values >= 1] = np.nan
            yield from stage.push(Frame(frame.header.replace(acquisition=PHOTOGRAPH), values))


ColourScan = StoredScan | Photograph


def scan_of(cube: FrameSource) -> ColourScan:
    scan, image = stored_scan(cube), cube.image.calibrated()
    if scan and colour_images(scan.description):
        return scan
    if not scan and image.shape[0] == len(COLOURS) and not image.wavelengths_nm:
        return Photograph(cube)
    raise InputError(f"Region models work on RGB images and colour scans, and {cube.name} is neither.")


def judge_regions(scan: ColourScan, model: Model, regions: Sequence[Region] | None = None) -> list[Verdict]:
    """Classifies a scan's regions with a model.

    `regions` lie on the scan's first image; if left out, they are those named with the scan.
    """
    header, regions = region_header(model), scan.description.regions if regions is None else regions
    header.check_scan(scan.description)
    if all(region.normal for region in regions):
        raise InputError(f"There is no region of {scan.path} to judge: give outlines with `regions=`.")
    needed = {scan.description.image().name, *(image.name for image in header.needed)}
    if isinstance(scan, Photograph):
        outputs = scan.findings(ClassifyRegions(model), regions)
    else:
        stages = (*PREPARING, "classify")
        outputs = (
            out for _, out in process_scan(scan, model, stages, needed, regions=regions, realign=False)
        )
    (found,) = (out.value for out in outputs if isinstance(out, Finding) and out.name == VERDICTS)
    assert isinstance(found, list)
    return [Verdict.model_validate(each) for each in found]


def measure_regions(scan: ColourScan, regions: Sequence[Region]) -> list[dict[str, Features]]:
    """Measures each region but the normal ones: its features in each colour image."""
    stages = (*PREPARING, f"{MeasureRegions.__module__}:{MeasureRegions.__name__}")
    needed = {scan.description.image().name, *colour_images(scan.description)}
    measured: list[dict[str, Features]] = [{} for region in regions if not region.normal]
    if isinstance(scan, Photograph):
        outputs = scan.findings(MeasureRegions(), regions)
    else:
        outputs = (out for _, out in process_scan(scan, None, stages, needed, regions=regions, realign=False))
    for output in outputs:
        if (
            isinstance(output, Finding)
            and output.name == MeasureRegions.topic
            and isinstance(output.value, list)
        ):
            for images, each in zip(measured, output.value, strict=True):
                images[output.acquisition] = each if isinstance(each, str) else np.array(each, float)
    return measured
