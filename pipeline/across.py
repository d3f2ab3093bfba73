"""The work on a scan that needs more than one of its images."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..protocols.data.image import ImageDescription
from ..protocols.data.registration import ALIGNMENT, Alignment, as_affine
from ..protocols.frames import IDENTITY, Finding, Frame
from ..protocols.plan import JOINED
from ..protocols.scan import ScanDescription
from .calibration.join import Join
from .register import Register
from .registration.multimodal.warp import square
from .registration.overlay import Overlay
from .registry import StageMaker
from .stage import Chain, Outputs


class AcrossImages:
    """Aligns the images, joins two of them, and feeds the scan stages.

    Alignments and joined bands count as outputs of `register`.
    """

    def __init__(
        self, description: ScanDescription, maker: StageMaker, known: Mapping[str, Alignment]
    ) -> None:
        self._first = description.image().name
        self._topic = maker.prepared_topic
        self._stages = maker.scan_stages(description.classified is not None)
        self._overlay = Overlay(description, known)
        self._join: Join | None = None
        self._joined: Chain | None = None
        classifier = maker.classifier() if description.classified == JOINED else []
        self._idle = not ("register" in maker.names or self._stages or classifier)
        if description.plan and description.plan.join and not self._idle:
            self._join = Join(description, self._between(*description.plan.join))
            self._joined = Chain(classifier, self._join.image, None)
        for stage in self._stages:
            stage.start(description)

    def start(self, image: ImageDescription) -> None:
        self._name = image.name
        self._wanting = [stage for stage in self._stages if image.band_by_band and stage.wants(image)]
        self._overlay.start(image, wanted=bool(self._wanting))

    def watch(self, outputs: Outputs, source: Frame | None = None) -> Outputs:
        """Passes on what an image's chain made of `source`, and adds what follows from it."""
        for topic, output in outputs:
            yield topic, output
            if topic == self._topic and isinstance(output, Frame):
                yield from self._push(output)
        if source and self._topic is None:  # An earlier host has prepared it.
            yield from self._push(source)

    def end_image(self) -> Outputs:
        if self._idle:
            return
        if self._join and self._name == self._join.second.name:
            self._adopt(self._join, self._join.settle())
            yield from self._end_joined()
        yield from self._show(self._overlay.finish())
        if self._name != self._first:
            value = self._overlay.alignments[self._name].model_dump(mode="json")
            yield Register.topic, Finding(acquisition=self._name, name=ALIGNMENT, value=value)

    def finish(self) -> Outputs:
        yield from self._end_joined()
        for stage in self._stages:
            yield from ((stage.topic, output) for output in stage.finish())

    def _push(self, frame: Frame) -> Outputs:
        if self._idle:
            return
        if self._join and self._joined:
            for band in self._join.push(frame):
                yield Register.topic, band
                yield from self._joined.push(band)
            if self._join.alignment:
                self._adopt(self._join, self._join.alignment)
        yield from self._show(self._overlay.push(frame))

    def _show(self, frames: Iterable[Frame]) -> Outputs:
        for frame in frames:
            for stage in self._wanting:
                yield from ((stage.topic, output) for output in stage.push(frame))

    def _end_joined(self) -> Outputs:
        chain, self._joined = self._joined, None
        yield from chain.finish() if chain else ()

    def _adopt(self, join: Join, found: Alignment) -> None:
        """Shared bands align the second image better than a portrait would."""
        to_first = self._placed(join.first.name)
        if found.transform and to_first is None:
            found = found.replace(
                transform=None, problem=f"'{join.first.name}', which it is joined to, is not"
            )
        elif found.transform:
            found = found.replace(transform=as_affine(square(found.transform) @ to_first))
        self._overlay.alignments[join.second.name] = found

    def _between(self, first: str, second: str) -> Alignment | None:
        one, other = self._placed(first), self._placed(second)
        if one is None or other is None:
            return None
        return self._overlay.alignments[second].replace(transform=as_affine(other @ np.linalg.inv(one)))

    def _placed(self, name: str) -> np.ndarray | None:
        known = self._overlay.alignments.get(name)
        transform = IDENTITY if name == self._first else known and known.transform
        return square(transform) if transform else None
