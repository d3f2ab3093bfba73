"""Leads one image through the partial models as its frames arrive, and tells when its map has settled."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.frames import ClassMap, Frame
from ...protocols.models.model import PixelHeader
from .bands import Band, BandStream, Strips, tolerated_losses
from .doubts import correction_doubts, light_corrections, light_doubts, unclassified_doubts
from .gains import LightReport
from .imputation import reject_unconfirmed
from .inference import Prediction
from .networks import OnnxPredictor
from .published import PublishedPredictor
from .smoothed import SmoothedPredictor

MAX_PROVISIONAL_PIXELS = 40_000
# A model with more planes than fit in this takes every 2nd, 3rd... pixel.
MAX_PLANE_VALUES = 46_000_000

Predictor = SmoothedPredictor | PublishedPredictor | OnnxPredictor
"""Runs one partial model. Its `predict` uses up the planes that its `reader` summed."""
# Of the image. A class that covers less is judged as if it covered this much.
LEAST_SHARE = 0.005
LEAST_CLASSIFIED = 0.5


class PartialMap(NamedTuple):
    position: int
    prediction: Prediction
    reduction: int
    doubts: tuple[str, ...] = ()
    corrections: tuple[str, ...] = ()


def provisional_grid(shape: tuple[int, ...]) -> tuple[int, tuple[slice, slice]]:
    """The reduction of provisional maps, and the pixel that stands for each of their cells."""
    reduction = 1
    while shape[0] * shape[1] > MAX_PROVISIONAL_PIXELS * reduction**2:
        reduction *= 2
    # The cell's middle, or as near to it as the last, partial cell allows.
    rows, columns = (slice(min(reduction // 2, (size - 1) % reduction), None, reduction) for size in shape)
    return reduction, (rows, columns)


class _Accumulator:
    def __init__(self, header: PixelHeader, predictors: Sequence[Predictor], image: ImageDescription) -> None:
        self._header, self._predictors, self._final = header, predictors, len(predictors) - 1
        self._indices, self._shape = header.band_indices(image), image.shape[1:]
        self._reduction, self._grid = provisional_grid(self._shape)
        excess = predictors[-1].plane_count * math.prod(self._shape) / MAX_PLANE_VALUES
        # The user's own model is asked about every pixel, and its patches must keep their scale.
        self._step = 1 if isinstance(predictors[-1], OnnxPredictor) else math.ceil(math.sqrt(excess))
        self._working_shape = tuple(-(-size // self._step) for size in self._shape)
        predictors[-1].prepare(math.prod(self._working_shape))

    def _final_map(
        self, prediction: Prediction, seen: np.ndarray, light: Sequence[LightReport], doubts: Sequence[str]
    ) -> PartialMap:
        reasons = (*light_doubts(light), *doubts) or unclassified_doubts(prediction.valid, seen)
        if corrections := light_corrections(light):
            reasons = reasons or correction_doubts(prediction)
        return PartialMap(self._final, prediction, 1, reasons, corrections)

    def _predict(self, planes: np.ndarray, seen: np.ndarray, doubts: list[str] | None = None) -> Prediction:
        """Predicts by the final partial model, at the size of `seen`."""
        step = self._step
        prediction = self._predictors[-1].predict(planes, seen[::step, ::step], doubts)
        if step == 1:
            return prediction
        rows, columns = (np.arange(size) // step for size in seen.shape)
        probabilities, best, valid = (each.take(rows, -2).take(columns, -1) for each in prediction)
        return Prediction(probabilities, best, valid & seen)


class BandAccumulator(_Accumulator):
    def __init__(self, header: PixelHeader, predictors: Sequence[Predictor], image: ImageDescription) -> None:
        super().__init__(header, predictors, image)
        self._stream = BandStream(self._indices, self._shape, header.preprocessing)
        small = self._stream.seen_enough(self._grid).shape
        self._early = {position: each.reader(small) for position, each in enumerate(predictors[:-1])}
        self._readers = [predictors[-1].reader(self._working_shape)]

    def push(self, frame: Frame) -> Iterator[PartialMap]:
        for band in self._stream.push(frame):
            self._add(band)
        for position in [position for position, reader in self._early.items() if reader.complete]:
            planes, bands = self._early.pop(position).planes(), self._header.checkpoints[position].bands
            if sum(lost < bands for lost in self._stream.lost) <= max(1, tolerated_losses(bands)):
                prediction = self._predictors[position].predict(planes, self._stream.seen_enough(self._grid))
                yield PartialMap(position, prediction, self._reduction)

    def finish(self) -> PartialMap | str:
        """The final map, or why there is none."""
        for band in self._stream.finish():
            self._add(band)
        if shortfall := self._stream.shortfall():
            return shortfall
        # Freeing the reader's memory takes time, so it waits, unless the map needs the room.
        planes, light = self._readers[0].planes(), self._readers[0].light
        if self._step > 1:
            self._readers.clear()
        seen, doubts = self._stream.seen_enough(), list[str]()
        prediction = self._predict(planes, seen | self._stream.sparsely_observed(), doubts)
        reject_unconfirmed(*prediction, seen)
        return self._final_map(prediction, seen, [light], doubts)

    def _add(self, band: Band) -> None:
        self._readers[0].add(_thinned(band, np.s_[:: self._step, :: self._step]))
        if self._early:
            small = _thinned(band, self._grid)
            for reader in self._early.values():
                reader.add(small)


class LineAccumulator(_Accumulator):
    """Builds the class map of a line scan.

    Provisional maps show the lines so far, at every tenth of them, by the final partial model.
    """

    def __init__(self, header: PixelHeader, predictors: Sequence[Predictor], image: ImageDescription) -> None:
        super().__init__(header, predictors, image)
        self._strips = Strips(image, self._indices, header.preprocessing)
        self._planes = np.zeros((predictors[-1].plane_count, *self._working_shape), np.float32)
        self._seen = np.zeros(self._shape, bool)
        self._shown, self._light = 0, list[LightReport]()

    def push(self, frame: Frame) -> Iterator[PartialMap]:
        rows, step = self._shape[0], self._step
        for strip in self._strips.push(frame):
            end = strip.top + len(strip.stream.seen_enough())
            own = self._planes[:, -(-strip.top // step) : -(-end // step)]
            if own.size:
                reader = self._predictors[-1].reader(own.shape[1:])
                for band in strip.bands:
                    reader.add(_thinned(band, np.s_[-strip.top % step :: step, ::step]))
                own[:] = reader.planes()
                self._light.append(reader.light)
            else:
                list(strip.bands)
            self._seen[strip.top : end] = strip.stream.seen_enough()
            if end < rows and end + self._strips.height > self._shown + rows / 10:
                self._shown = end
                yield PartialMap(self._final, self._so_far(end), self._reduction)

    def finish(self) -> PartialMap | str:
        """The final map, or why there is none."""
        if shortfall := self._strips.shortfall():
            return shortfall
        doubts = list[str]()
        prediction = self._predict(self._planes, self._seen, doubts)
        return self._final_map(prediction, self._seen, self._light, doubts)

    def _so_far(self, end: int) -> Prediction:
        prediction = self._predict(self._planes[:, : -(-end // self._step)].copy(), self._seen[:end])
        rows, parts = len(self._seen[self._grid]), [each[..., *self._grid] for each in prediction]
        below = (0, rows - len(parts[-1]))
        return Prediction(*(np.pad(each, [(0, 0)] * (each.ndim - 2) + [below, (0, 0)]) for each in parts))


def _thinned(band: Band, grid: tuple[slice, slice]) -> Band:
    return replace(band, values=np.ascontiguousarray(band.values[grid]))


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
