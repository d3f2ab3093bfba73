"""The stages that a stored cube goes through on its way to a map."""

from collections.abc import Iterator

from ..protocols.data.cube import FrameSource
from ..protocols.frames import Frame
from ..protocols.models.model import Model
from ..protocols.rig import DEFAULT_STAGES
from . import calibrate, classify, register
from .registration.multimodal import mutual
from .registry import StageMaker
from .stage import Stage, run_stages


def default_chain(model: Model | None) -> list[Stage]:
    """A rig's default stages; `classify` only if there is a model."""
    return StageMaker(model, DEFAULT_STAGES).stages(classified=True)


def calibrated_frames(cube: FrameSource, *then: Stage) -> Iterator[Frame]:
    """A stored cube's frames, calibrated and put through any further stages."""
    stages = [calibrate.Calibrate(), *then]
    for topic, output in run_stages(stages, cube):
        if topic == stages[-1].topic and isinstance(output, Frame):
            yield output


def registered_frames(cube: FrameSource) -> Iterator[Frame]:
    """A stored cube's frames as a model sees them."""
    return calibrated_frames(cube, register.Register())


def warm_up() -> None:
    """Compiles every stage's kernels, so that no scan waits for the compiler."""
    for module in (calibrate, register, mutual, classify):
        module.warm_up()
