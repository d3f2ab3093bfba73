"""What a stage is, and how stages are chained."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from ..protocols.base import UserConfig
from ..protocols.data.cube import FrameSource, References
from ..protocols.data.image import ImageDescription
from ..protocols.errors import InputError
from ..protocols.frames import ClassMap, Finding, Frame
from ..protocols.products import Product

Output = Frame | Product | ClassMap | Finding
Outputs = Iterator[tuple[str, Output]]
"""Each with the topic of the stage that gave it."""


class BaseStage(ABC):
    """Takes frames and gives outputs. It never changes a frame that it was given, nor an output."""

    topic: ClassVar[str]
    """Its frames are published under this name."""
    Options: ClassVar[type[UserConfig]] = UserConfig
    """The options that a rig or a plan may set, each with a default."""

    @cached_property
    def options(self) -> Any:
        """Its `Options`: the rig's and the plan's from `start` on, and else the defaults."""
        return self.Options()

    @property
    def idle(self) -> bool:
        """Whether its options leave it nothing to do, so that it can be left out."""
        return False

    @abstractmethod
    def push(self, frame: Frame) -> Iterable[Output]:
        """Takes a frame. A `Stage` gives the frame itself to pass it on."""

    def finish(self) -> Iterable[Output]:
        """Gives any remaining outputs. Called once after the last frame, also when the frames ended early."""
        return ()


class Stage(BaseStage):
    """Takes an image a frame at a time. Frames that it gives go to the next stage; the rest are results."""

    takes_joined: ClassVar[bool] = False
    """It is also run on the image that a plan's `join` makes of two."""
    only_observes: ClassVar[bool] = False
    """The next stage gets the same frames, and first, so that its results never wait for this one."""

    def start(self, image: ImageDescription, references: References | None) -> None:
        """Forgets the last image. Raises `InputError` if this one does not suit the stage."""

    def passes_on(self, image: ImageDescription) -> ImageDescription:
        """The image that the next stage gets, given the one that this stage gets."""
        return image


class Chain:
    """Stages in a row, started on one image. Gives every stage's outputs, each with its stage's topic."""

    def __init__(
        self, stages: Sequence[Stage], image: ImageDescription, references: References | None
    ) -> None:
        self._stages, self._images = stages, list[ImageDescription]()
        for stage in stages:
            stage.start(image, references)
            self._images.append(image)
            image = stage.passes_on(image)

    def push(self, frame: Frame) -> Outputs:
        return self._feed(0, frame)

    def finish(self) -> Outputs:
        for position, stage in sorted(enumerate(self._stages), key=lambda each: each[1].only_observes):
            yield from self._pass_on(position, stage.finish())

    def _feed(self, position: int, frame: Frame) -> Outputs:
        if position < len(self._stages):
            if self._stages[position].only_observes:
                yield from self._feed(position + 1, frame)
            yield from self._pass_on(position, self._stages[position].push(frame))

    def _pass_on(self, position: int, outputs: Iterable[Output]) -> Outputs:
        for topic, output in checked(self._stages[position], outputs, self._images[position]):
            yield topic, output
            if isinstance(output, Frame):
                yield from self._feed(position + 1, output)


def checked(stage: BaseStage, outputs: Iterable[Output], image: ImageDescription, **defaults: str) -> Outputs:
    """Gives a stage's outputs with its topic, and fills in the headers of its products from `image`."""
    if not isinstance(outputs, Iterable):
        raise InputError(f"Stage '{stage.topic}' must give a list of outputs, not {type(outputs).__name__}.")
    for output in outputs:
        yield stage.topic, output.placed_on(image, **defaults) if isinstance(output, Product) else output


def run_stages(stages: Sequence[Stage], cube: FrameSource) -> Outputs:
    """Plays a stored cube through the stages, just as a live scan is."""
    chain = Chain(stages, cube.image, cube.references)
    for frame in cube.frames():
        yield from chain.push(frame)
    yield from chain.finish()
