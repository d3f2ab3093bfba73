"""Classifies a stored cube with the stages that classify a live scan."""

from dataclasses import replace
from pathlib import Path

from ..pipeline.classify import Classify
from ..pipeline.quality import judge_images, judge_map, judge_scan, with_acquisition
from ..pipeline.runner import default_chain
from ..pipeline.stage import run_stages
from ..protocols.data.cube import FrameSource
from ..protocols.data.quality import MapQuality, Quality
from ..protocols.errors import InputError
from ..protocols.frames import ClassMap, Finding, Frame
from ..protocols.models.model import Model
from ..store.cubes import stored_scan
from ..store.model import load_model
from ..store.scan import results
from .cubes import CubeLike, Progress, frame_source


def classify(cube: CubeLike, model: Model | str | Path, progress: Progress | None = None) -> ClassMap:
    """Gives each pixel of a cube a class, with the stages that classify a live scan.

    The map's `quality` is the verdict that such a scan would end with: read it before you trust the map.
    Raises `InputError` if the cube does not fit the model, or lacks too many bands.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        model: A model, or its file.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    cube, model = frame_source(cube), model if isinstance(model, Model) else load_model(model)
    try:
        model.header.check_fits(cube.image.calibrated())
    except InputError as error:
        raise InputError(f"{cube.name}: {error}") from None
    stages, final, findings = default_chain(model), None, list[Finding]()
    for _, output in run_stages(stages, cube):
        if isinstance(output, ClassMap) and not output.header.provisional:
            final = output
            findings += filter(None, [judge_map(final)])
        elif isinstance(output, Finding):
            findings.append(output)
        elif progress and isinstance(output, Frame):
            progress(output.header.index + 1, cube.image.frame_count, "Classifying")
    if final is None:
        shortfall = next(stage.shortfall for stage in stages if isinstance(stage, Classify))
        raise InputError(f"{cube.name} gives no map: {shortfall}.")
    return replace(final, quality=_verdict(cube, findings))


def _verdict(cube: FrameSource, findings: list[Finding]) -> Quality:
    """Gives the quality verdict on a cube's map.

    A scan also answers for its other images, and for what was found while it was taken.
    """
    if (scan := stored_scan(cube)) is None:
        return judge_images(findings)
    # The map that is kept with the scan may be another model's.
    kept = [each for each in results.load_findings(scan.path) if each.name != MapQuality.finding_name]
    missing = max((each.missing_frames for each in Quality.among(kept).values()), default=0)
    quality = judge_scan(scan.description, [*kept, *findings], missing)
    return with_acquisition(quality, scan.journal.spoilt, scan.complete)
