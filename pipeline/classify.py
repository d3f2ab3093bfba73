"""The stage that turns registered frames into provisional maps, then the final one."""

from collections.abc import Iterable

import numpy as np

from ..protocols.cube import References
from ..protocols.frames import ClassMap, Frame, MapHeader
from ..protocols.image import ImageDescription
from ..protocols.model import Model, PixelHeader, Preprocessing
from ..protocols.recipes import PaperRecipe, Recipe
from .models.bands import BandStream
from .models.classifiers import blas, kernel_values
from .models.inference import Arrays, Predictor
from .models.papers import PaperPredictor
from .models.projection import Projection
from .models.smoothed import SmoothedPredictor
from .models.smoothing import EdgeSmoother
from .models.spectra import sums_of
from .models.sweeps import BandSweep, LineSweep, Result
from .stage import Output, Stage

SWEEPS = {"bands": BandSweep, "lines": LineSweep}


def predictor(recipe: Recipe | PaperRecipe, arrays: Arrays) -> Predictor:
    return SmoothedPredictor(recipe, arrays) if isinstance(recipe, Recipe) else PaperPredictor(recipe, arrays)


class Classify(Stage):
    topic = "map"

    def __init__(self, model: Model) -> None:
        assert isinstance(model.header, PixelHeader)
        self._header = model.header
        self._predictors = [
            predictor(checkpoint.recipe, model.checkpoint_arrays(position))
            for position, checkpoint in enumerate(model.header.checkpoints)
        ]
        self._values = np.array(self._header.classes, np.min_scalar_type(max(self._header.classes)))
        self._sweep: BandSweep | LineSweep | None = None
        self.shortfall: str | None = None
        """Why the last image gave no final map, if it gave none."""
        warm_up()

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._sweep, self.shortfall = None, None
        self._sweep = SWEEPS[image.sweep](self._header, self._predictors, image)
        self._acquisition, self._scan_id = image.name, ""

    def push(self, frame: Frame) -> Iterable[Output]:
        assert self._sweep is not None, "start() comes first"
        self._scan_id = frame.header.scan_id
        return [self._map(result, provisional=True) for result in self._sweep.push(frame)]

    def finish(self) -> Iterable[Output]:
        sweep, self._sweep = self._sweep, None
        if sweep is None:
            return ()
        result = sweep.finish()
        if isinstance(result, str):
            self.shortfall = result
            return ()
        return [self._map(result, provisional=False)]

    def _map(self, result: Result, provisional: bool) -> ClassMap:
        checkpoint, (probabilities, best, valid) = (
            self._header.checkpoints[result.checkpoint],
            result.prediction,
        )
        labels = self._values.take(best)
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
            reduction=result.reduction,
        )
        return ClassMap(header, labels, probabilities)


def warm_up() -> None:
    """Compiles the kernels that every band goes through, or loads them from the cache."""
    ones, pixels = np.ones((1, 1), np.float32), np.ones((4, 4), np.float32)
    sums_of(pixels, pixels, median=True)
    pixels[1, 1] = np.nan
    stream = BandStream([0], (4, 4), Preprocessing(transform="log", level=1))
    projection = Projection(ones, ones[0], np.zeros((2, 4, 4), np.float32))
    projection.add(stream.band(0, pixels))
    planes = projection.planes()
    EdgeSmoother(planes, np.ones(len(planes)), stream.seen_enough()).smooth(planes, 1)
    kernel_values(ones, {"centres": ones})
    blas()
