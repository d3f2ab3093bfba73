"""What a stage is, and how stages are chained."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from ..protocols.data.cube import FrameSource, References
from ..protocols.data.image import ImageDescription
from ..protocols.errors import InputError
from ..protocols.frames import ClassMap, Finding, Frame

Output = Frame | ClassMap | Finding
Outputs = Iterator[tuple[str, Output]]
"""Each with the topic of the stage that gave it."""


class Stage(ABC):
    """Takes an image a frame at a time. Frames that it gives go to the next stage; the rest are results.

    A stage never changes a frame that it was given, nor one that it has given.
    """

    topic: ClassVar[str]
    """Its outputs are published under this name."""

    def start(self, image: ImageDescription, references: References | None) -> None:  # noqa: B027
        """Forgets the last image. Raises `InputError` if this one does not suit the stage."""

    def passes_on(self, image: ImageDescription) -> ImageDescription:
        """The image that the next stage gets, given the one that this stage gets."""
        return image

    @abstractmethod
    def push(self, frame: Frame) -> Iterable[Output]:
        """Give the frame itself to pass it on."""

    def finish(self) -> Iterable[Output]:
        """Called once after the last frame, also when the image ended early."""
        return ()


class Chain:
    """Stages in a row, started on one image. Gives every stage's outputs, each with its stage's topic."""

    def __init__(
        self, stages: Sequence[Stage], image: ImageDescription, references: References | None
    ) -> None:
        self._stages = stages
        for stage in stages:
            stage.start(image, references)
            image = stage.passes_on(image)

    def push(self, frame: Frame) -> Outputs:
        return self._feed(0, frame)

    def finish(self) -> Outputs:
        for position, stage in enumerate(self._stages):
            yield from self._pass_on(position, stage.finish())

    def _feed(self, position: int, frame: Frame) -> Outputs:
        if position < len(self._stages):
            yield from self._pass_on(position, self._stages[position].push(frame))

    def _pass_on(self, position: int, outputs: Iterable[Output]) -> Outputs:
        topic = self._stages[position].topic
        if not isinstance(outputs, Iterable):
            raise InputError(f"Stage '{topic}' must give a list of outputs, not {type(outputs).__name__}.")
        for output in outputs:
            yield topic, output
            if isinstance(output, Frame):
                yield from self._feed(position + 1, output)


def run_stages(stages: Sequence[Stage], cube: FrameSource) -> Outputs:
    """Plays a stored cube through the stages, just as a live scan is."""
    chain = Chain(stages, cube.image, cube.references)
    for frame in cube.frames():
        yield from chain.push(frame)
    yield from chain.finish()
