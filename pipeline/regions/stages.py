"""The stages that measure a scan's regions, and judge them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...protocols.data.image import COLOURS, ImageDescription
from ...protocols.frames import Finding, Frame
from ...protocols.models.model import Model
from ...protocols.models.regions import VERDICTS
from ...protocols.scan import ScanDescription
from ..scan_stage import ScanStage
from .features import ColourImage, Features, mask_of, warm_up
from .inference import classify_region, region_header, unless_guessed


class MeasureRegions(ScanStage):
    """Gives a finding for each colour image: each region's features (null where undefined), or a reason."""

    topic = "region-features"

    def start(self, description: ScanDescription) -> None:
        shape = description.image().shape[1:]
        self._names = [each.name for each in description.regions if not each.normal]
        self._regions = [mask_of(each, shape) for each in description.regions if not each.normal]
        self._normals = [mask_of(each, shape) for each in description.regions if each.normal]
        self._held: list[Frame] = []

    def wants(self, image: ImageDescription) -> bool:
        return image.colour and bool(self._regions)

    def push(self, frame: Frame) -> Iterable[Finding]:
        self._held = [*self._held, frame] if frame.header.index else [frame]
        if len(self._held) < len(COLOURS):
            return ()
        frames, self._held = self._held, []
        found: list[Features] = ["is not aligned with the first image"] * len(self._regions)
        if all(each.header.usable for each in frames):
            found = ColourImage([each.pixels for each in frames]).features(self._regions, self._normals)
        return self._measured(frame.header.acquisition, found)

    def _measured(self, image: str, found: list[Features]) -> Iterable[Finding]:
        value: Any = [
            each if isinstance(each, str) else [float(v) if np.isfinite(v) else None for v in each]
            for each in found
        ]
        return [Finding(acquisition=image, name=self.topic, value=value)]


class ClassifyRegions(MeasureRegions):
    """`classify`, for a region model. Gives the verdicts as soon as the last image that it needs is in."""

    topic = VERDICTS

    def __init__(self, model: Model) -> None:
        self._model, self._header = model, region_header(model)
        self._needed = {image.name for image in self._header.needed}
        warm_up()

    def start(self, description: ScanDescription) -> None:
        self._header.check_scan(description)
        super().start(description)
        self._first = description.image().name
        self._found: dict[str, list[Features]] = {}

    def wants(self, image: ImageDescription) -> bool:
        return image.name in self._needed and super().wants(image)

    def finish(self) -> Iterable[Finding]:
        return () if self._found.keys() == self._needed else self._verdicts()

    def _measured(self, image: str, found: list[Features]) -> Iterable[Finding]:
        self._found[image] = found
        return self._verdicts() if self._found.keys() == self._needed else ()

    def _verdicts(self) -> list[Finding]:
        verdicts = (
            classify_region(self._model, name, {image: found[place] for image, found in self._found.items()})
            for place, name in enumerate(self._names)
        )
        value: Any = [unless_guessed(each).model_dump() for each in verdicts]
        return [Finding(acquisition=self._first, name=VERDICTS, value=value)]
