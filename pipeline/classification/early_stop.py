"""When the map of an adaptive scan has settled. Training calibrates this same measure."""

import numpy as np

from ...protocols.frames import ClassMap, Frame
from ...protocols.models.model import PixelHeader

# Of the image. A class that covers less is judged as if it covered this much.
LEAST_SHARE = 0.005
LEAST_CLASSIFIED = 0.5


def map_change(before: np.ndarray, after: np.ndarray, weight: np.ndarray | None = None) -> float:
    """One less the Dice overlap of the class that changed most between two flat maps; 0 is unclassified.

    Maps that agree only in knowing nothing have not settled: their change is 1.
    """
    weight = np.ones(after.shape) if weight is None else weight
    size, whole = int(max(before.max(), after.max())) + 1, weight.sum()
    first, second = (np.bincount(each, weight, size)[1:] for each in (before, after))
    if second.sum() < LEAST_CLASSIFIED * whole:
        return 1.0
    areas, both = first + second, np.bincount(after, weight * (before == after), size)[1:]
    return float(((areas - 2 * both) / np.maximum(areas, 2 * LEAST_SHARE * whole)).max())


class EarlyStop:
    """Compares each provisional map with the one before, and holds the frames that a stop would need."""

    def __init__(self, header: PixelHeader) -> None:
        assert header.stopping
        self._limit = header.stopping.most_change
        self._stops = [stop.bands for stop in header.stopping.stops]
        self._before: np.ndarray | None = None
        self.frames: list[Frame] = []
        self.change = 1.0

    def add(self, frame: Frame) -> None:
        # A stop rests on every band before it, and on few enough to hold.
        if frame.header.usable and frame.header.index == len(self.frames) < self._stops[-1]:
            self.frames.append(frame)
        else:
            self.frames = []

    def stop_at(self, provisional: ClassMap) -> int | None:
        """The position of the model's stop that this map allows, if any."""
        before, self._before = self._before, provisional.labels.ravel()
        bands = provisional.header.bands_used
        if before is None or self._limit is None or bands not in self._stops or bands != len(self.frames):
            return None
        self.change = map_change(before, self._before)
        return self._stops.index(bands) if self.change <= self._limit else None
