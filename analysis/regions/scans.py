"""The regions of a stored scan, through the stages that judge a live one."""

from collections.abc import Sequence

import numpy as np

from ...pipeline.regions.features import Features
from ...pipeline.regions.inference import region_header
from ...pipeline.regions.stages import MeasureRegions
from ...protocols.data.cube import FrameSource
from ...protocols.errors import InputError
from ...protocols.frames import Finding
from ...protocols.models.model import Model
from ...protocols.models.regions import VERDICTS, Verdict, colour_images
from ...protocols.scan import Region
from ...store.cubes import stored_scan
from ...store.scan import StoredScan
from ..scans import PREPARING, process_scan


def scan_of(cube: FrameSource) -> StoredScan:
    if not ((scan := stored_scan(cube)) and colour_images(scan.description)):
        raise InputError(f"Region models work on scans by a colour camera, and {cube.name} is not one.")
    return scan


def judge_regions(scan: StoredScan, model: Model, regions: Sequence[Region] | None = None) -> list[Verdict]:
    """`regions` lie on the scan's first image; if left out, they are those named with the scan."""
    header, regions = region_header(model), scan.description.regions if regions is None else regions
    header.check_scan(scan.description)
    if all(region.normal for region in regions):
        raise InputError(f"There is no region of {scan.path} to judge: give outlines with `regions=`.")
    needed = {scan.description.image().name, *(image.name for image in header.needed)}
    outputs = process_scan(scan, model, (*PREPARING, "classify"), needed, regions=regions, realign=False)
    (found,) = (out.value for _, out in outputs if isinstance(out, Finding) and out.name == VERDICTS)
    assert isinstance(found, list)
    return [Verdict.model_validate(each) for each in found]


def measure_regions(scan: StoredScan, regions: Sequence[Region]) -> list[dict[str, Features]]:
    """For each region but the normal ones, its features in each colour image."""
    stages = (*PREPARING, f"{MeasureRegions.__module__}:{MeasureRegions.__name__}")
    needed = {scan.description.image().name, *colour_images(scan.description)}
    measured: list[dict[str, Features]] = [{} for region in regions if not region.normal]
    for topic, output in process_scan(scan, None, stages, needed, regions=regions, realign=False):
        if topic == MeasureRegions.topic and isinstance(output, Finding) and isinstance(output.value, list):
            for images, each in zip(measured, output.value, strict=True):
                images[output.acquisition] = each if isinstance(each, str) else np.array(each, float)
    return measured
