"""Leads one image through the partial models, as its bands or its lines arrive."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.frames import Frame
from ...protocols.models.model import PixelHeader
from .bands import Band, BandStream, Strips, tolerated_losses
from .imputation import reject_unconfirmed
from .inference import Prediction, Predictor

MAX_PROVISIONAL_PIXELS = 40_000
# A model with more planes than fit in this takes every 2nd, 3rd... pixel.
MAX_PLANE_VALUES = 46_000_000


class PartialMap(NamedTuple):
    position: int
    prediction: Prediction
    reduction: int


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
        self._step = math.ceil(
            math.sqrt(predictors[-1].plane_count * math.prod(self._shape) / MAX_PLANE_VALUES)
        )
        self._working_shape = tuple(-(-size // self._step) for size in self._shape)
        predictors[-1].prepare(math.prod(self._working_shape))

    def _predict(self, planes: np.ndarray, seen: np.ndarray) -> Prediction:
        """By the final partial model, at the size of `seen`."""
        step = self._step
        prediction = self._predictors[-1].predict(planes, seen[::step, ::step])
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
        planes = (self._readers.pop() if self._step > 1 else self._readers[0]).planes()
        seen = self._stream.seen_enough()
        prediction = self._predict(planes, seen | self._stream.sparsely_observed())
        reject_unconfirmed(*prediction, seen)
        return PartialMap(self._final, prediction, 1)

    def _add(self, band: Band) -> None:
        self._readers[0].add(_thinned(band, np.s_[:: self._step, :: self._step]))
        if self._early:
            small = _thinned(band, self._grid)
            for reader in self._early.values():
                reader.add(small)


class LineAccumulator(_Accumulator):
    """Provisional maps show the lines so far, at every tenth of them, by the final partial model."""

    def __init__(self, header: PixelHeader, predictors: Sequence[Predictor], image: ImageDescription) -> None:
        super().__init__(header, predictors, image)
        self._strips = Strips(image, self._indices, header.preprocessing)
        self._planes = np.zeros((predictors[-1].plane_count, *self._working_shape), np.float32)
        self._seen = np.zeros(self._shape, bool)
        self._shown = 0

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
            else:
                list(strip.bands)
            self._seen[strip.top : end] = strip.stream.seen_enough()
            if end < rows and end + self._strips.height > self._shown + rows / 10:
                self._shown = end
                yield PartialMap(self._final, self._so_far(end), self._reduction)

    def finish(self) -> PartialMap | str:
        """The final map, or why there is none."""
        return self._strips.shortfall() or PartialMap(self._final, self._predict(self._planes, self._seen), 1)

    def _so_far(self, end: int) -> Prediction:
        prediction = self._predict(self._planes[:, : -(-end // self._step)].copy(), self._seen[:end])
        rows, parts = len(self._seen[self._grid]), [each[..., *self._grid] for each in prediction]
        below = (0, rows - len(parts[-1]))
        return Prediction(*(np.pad(each, [(0, 0)] * (each.ndim - 2) + [below, (0, 0)]) for each in parts))


def _thinned(band: Band, grid: tuple[slice, slice]) -> Band:
    return replace(band, values=np.ascontiguousarray(band.values[grid]))
