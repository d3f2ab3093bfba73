"""The stages that a scan goes through unless told otherwise."""

from collections.abc import Iterator

from ..protocols.cube import Cube
from ..protocols.frames import Frame
from ..protocols.model import Model
from . import calibrate, classify, register
from .stage import Stage, run_stages


def default_chain(model: Model | None) -> list[Stage]:
    """Calibration and registration, then classification if there is a model."""
    stages: list[Stage] = [calibrate.Calibrate(), register.Register()]
    return stages if model is None else [*stages, classify.Classify(model)]


def registered_frames(cube: Cube) -> Iterator[Frame]:
    """A stored cube's frames as a model sees them."""
    for topic, output in run_stages(default_chain(None), cube):
        if topic == register.Register.topic and isinstance(output, Frame):
            yield output


def warm_up() -> None:
    """Compiles every stage's kernels, so that no scan waits for the compiler."""
    for module in (calibrate, register, classify):
        module.warm_up()
