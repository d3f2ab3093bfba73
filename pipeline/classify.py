"""The stage that turns registered bands into provisional maps, then the final one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..protocols.cube import References
from ..protocols.frames import ClassMap, Frame, FrameHeader, MapHeader
from ..protocols.image import ImageDescription
from ..protocols.model import Model, Preprocessing
from .bands import Band, BandStream, tolerated_losses
from .inference import best_class, blas, predict
from .projection import Projection
from .smoothing import EdgeSmoother
from .stage import Output, Stage

MAX_PROVISIONAL_PIXELS = 40_000


def provisional_grid(shape: tuple[int, int]) -> tuple[int, tuple[slice, slice]]:
    """The reduction of provisional maps, and the pixel that stands for each of their cells."""
    reduction = 1
    while shape[0] * shape[1] > MAX_PROVISIONAL_PIXELS * reduction**2:
        reduction *= 2
    # The cell's middle, or as near to it as the last, partial cell allows.
    rows, columns = (slice(min(reduction // 2, (size - 1) % reduction), None, reduction) for size in shape)
    return reduction, (rows, columns)


class Classify(Stage):
    topic = "map"

    def __init__(self, model: Model) -> None:
        self._header = model.header
        self._arrays = [
            model.checkpoint_arrays(position) for position in range(len(model.header.checkpoints))
        ]
        self._final = len(self._arrays) - 1
        self._values = np.array(self._header.classes, np.min_scalar_type(max(self._header.classes)))
        self._stream: BandStream | None = None
        self.shortfall: str | None = None
        """Why the last image gave no final map, if it gave none."""
        warm_up()

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._stream, self.shortfall = None, None
        self._projections: dict[int, Projection] = {}
        indices = self._header.band_indices(image)
        self._stream = BandStream(indices, image.frame_shape, self._header.preprocessing)
        self._acquisition, self._scan_id = image.name, ""
        self._reduction, self._grid = provisional_grid(image.frame_shape)
        small = self._stream.seen_enough(self._grid).shape
        for position, arrays in enumerate(self._arrays):
            shape = image.frame_shape if position == self._final else small
            self._projections[position] = Projection(arrays["projection"], arrays["mean_spectrum"], shape)

    def push(self, frame: Frame) -> Iterable[Output]:
        stream = self._stream
        assert stream is not None, "start() comes first"
        self._scan_id = frame.header.scan_id
        for band in stream.push(frame):
            self._add(band)
        maps = []
        for position, projection in list(self._projections.items()):
            if position != self._final and projection.complete:
                bands = self._header.checkpoints[position].bands
                if sum(lost < bands for lost in stream.lost) <= max(1, tolerated_losses(bands)):
                    maps.append(self._map(position, stream))
                del self._projections[position]
        return maps

    def finish(self) -> Iterable[Output]:
        stream, self._stream = self._stream, None
        if stream is None:
            return ()
        for band in stream.finish():
            self._add(band)
        self.shortfall = stream.shortfall()
        maps = [] if self.shortfall else [self._map(self._final, stream)]
        self._projections = {}
        return maps

    def _add(self, band: Band) -> None:
        small = replace(band, values=np.ascontiguousarray(band.values[self._grid]))
        for position, projection in self._projections.items():
            projection.add(band if position == self._final else small)

    def _map(self, position: int, stream: BandStream) -> ClassMap:
        checkpoint, provisional = self._header.checkpoints[position], position != self._final
        seen = stream.seen_enough(self._grid) if provisional else stream.seen_enough()
        planes = self._projections[position].planes()
        probabilities, valid = predict(planes, seen, checkpoint.recipe, self._arrays[position])
        labels = self._values.take(best_class(probabilities))
        labels *= valid
        np.copyto(probabilities, np.nan, where=~valid)
        header = MapHeader(
            scan_id=self._scan_id,
            acquisition=self._acquisition,
            provisional=provisional,
            bands_used=checkpoint.bands,
            accuracy=checkpoint.accuracy,
            classes=self._header.classes,
            class_names=self._header.class_names,
            reduction=self._reduction if provisional else 1,
        )
        return ClassMap(header, labels, probabilities)


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache."""
    pixels = np.ones((4, 4), np.float32)
    pixels[1, 1] = np.nan
    stream = BandStream([0], (4, 4), Preprocessing(transform="log", level=1))
    projection = Projection(np.ones((1, 1), np.float32), np.zeros(1, np.float32), pixels.shape)
    projection.add(*stream.push(Frame(FrameHeader(number=0, acquisition="warm-up", index=0), pixels)))
    planes = projection.planes()
    EdgeSmoother(planes, np.ones(len(planes)), stream.seen_enough()).smooth(planes, 1)
    blas()
