"""Interpolates frames onto a model's wavelengths as they arrive."""

import numpy as np

from ...protocols.frames import Frame
from ...protocols.models.resampling import Resampling


class Resampler:
    """Interpolates an image's frames onto a model's wavelengths.

    A band is unusable if one of its sources is, and NaN wherever one is.
    """

    def __init__(self, plan: Resampling) -> None:
        self._plan, self._waiting = plan, dict(enumerate(plan.sources))
        self._held: dict[int, Frame] = {}

    def push(self, frame: Frame) -> list[Frame]:
        if not self._plan.image.band_by_band:
            rows = [
                sum(np.float32(w) * frame.pixels[n] for n, w in own.items()) for own in self._plan.sources
            ]
            return [Frame(frame.header, np.array(rows))]
        self._held[frame.header.index] = frame
        ready = [index for index, own in self._waiting.items() if own.keys() <= self._held.keys()]
        frames = [self._band(index, frame) for index in ready]
        wanted = {source for own in self._waiting.values() for source in own}
        self._held = {index: each for index, each in self._held.items() if index in wanted}
        return frames

    def _band(self, index: int, last: Frame) -> Frame:
        parts = [(self._held[source], weight) for source, weight in self._waiting.pop(index).items()]
        header = last.header.replace(index=index, usable=all(each.header.usable for each, _ in parts))
        return Frame(header, np.asarray(sum(np.float32(weight) * each.pixels for each, weight in parts)))
