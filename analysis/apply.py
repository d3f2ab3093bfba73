"""Classifies a stored cube with the stages that classify a live scan."""

from pathlib import Path

from ..pipeline.classify import Classify
from ..pipeline.runner import default_chain
from ..pipeline.stage import run_stages
from ..protocols.errors import InputError
from ..protocols.frames import ClassMap, Frame
from ..protocols.models.model import Model
from ..store.model import load_model
from .cubes import CubeLike, Progress, frame_source


def classify(cube: CubeLike, model: Model | str | Path, progress: Progress | None = None) -> ClassMap:
    """Gives each pixel of a cube a class, with the stages that classify a live scan.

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
    stages = default_chain(model)
    for _, output in run_stages(stages, cube):
        if isinstance(output, ClassMap) and not output.header.provisional:
            return output
        if progress and isinstance(output, Frame):
            progress(output.header.index + 1, cube.image.frame_count, "Classifying")
    shortfall = next(stage.shortfall for stage in stages if isinstance(stage, Classify))
    raise InputError(f"{cube.name} gives no map: {shortfall}.")
