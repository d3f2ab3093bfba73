"""The stage that turns registered frames into provisional maps, then the final one."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from ..protocols.data.cube import References
from ..protocols.data.image import BAND_FRAMES, LINE_FRAMES, ImageDescription
from ..protocols.frames import ClassMap, Finding, Frame, MapHeader
from ..protocols.models.accuracy import GUESSING, chance_notes, near_chance
from ..protocols.models.hyperparameters import AnyHyperparameters, Hyperparameters, OnnxHyperparameters
from ..protocols.models.model import SETTLED, Model, PartialModel, PixelHeader, Preprocessing
from .classification.accumulators import BandAccumulator, EarlyStop, LineAccumulator, PartialMap, Predictor
from .classification.bands import BandStream
from .classification.classifiers import blas, kernel_values
from .classification.inference import Arrays, familiar, labels_of, to_probabilities
from .classification.networks import OnnxPredictor
from .classification.projection import Projection
from .classification.published import PublishedPredictor
from .classification.resampling import Resampler
from .classification.smoothed import EdgeSmoother, SmoothedPredictor
from .classification.spectra import sums_of
from .stage import Output, Stage

ACCUMULATORS = {BAND_FRAMES: BandAccumulator, LINE_FRAMES: LineAccumulator}
# Picked bands say little about each other: only one this near may stand in for a lost one.
STAND_IN_NM = 20.0


def predictor(params: AnyHyperparameters, arrays: Arrays) -> Predictor:
    if isinstance(params, Hyperparameters):
        return SmoothedPredictor(params, arrays)
    if isinstance(params, OnnxHyperparameters):
        return OnnxPredictor(params, arrays)
    return PublishedPredictor(params, arrays)


class Classify(Stage):
    topic = "map"

    def __init__(self, model: Model) -> None:
        assert isinstance(model.header, PixelHeader)
        self._header = model.header
        self._predictors = [
            predictor(partial.recipe, model.checkpoint_arrays(position))
            for position, partial in enumerate(model.header.checkpoints)
        ]
        stops = model.header.stopping.stops if model.header.stopping else ()
        self._stop_predictors = [predictor(each.recipe, model.stop_arrays(n)) for n, each in enumerate(stops)]
        self._early_stop: EarlyStop | None = None
        self._settled = False
        self._values = np.array(self._header.classes, np.min_scalar_type(max(self._header.classes)))
        self._accumulator: BandAccumulator | LineAccumulator | None = None
        self.shortfall: str | None = None
        """Why the last image gave no final map, if it gave none."""
        warm_up()

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._accumulator, self.shortfall = None, None
        resampling = self._header.resampling(image)
        self._resampler = resampling and Resampler(resampling)
        image, self._notes = (resampling.image, (resampling.note,)) if resampling else (image, ())
        self._accumulator = ACCUMULATORS[image.frame_axes](self._header, self._predictors, image)
        self._acquisition, self._scan_id = image.name, ""
        self._image, self._lost = image, set[int | None]()
        self._early_stop = EarlyStop(self._header) if self._header.leads(image) else None
        self._settled = False

    def push(self, frame: Frame) -> Iterable[Output]:
        if self._resampler:
            return [output for each in self._resampler.push(frame) for output in self._push(each)]
        return self._push(frame)

    def _push(self, frame: Frame) -> Iterable[Output]:
        if self._settled:
            return ()  # Frames that were under way when the map settled.
        assert self._accumulator is not None, "start() comes first"
        self._scan_id = frame.header.scan_id
        if not frame.header.usable:
            self._lost.add(self._image.band_of(frame.header.index))
        checkpoints, early_stop = self._header.checkpoints, self._early_stop
        # One product on two threads would leave the second spinning through the next few bands.
        with blas().limit(limits=1):
            maps = [
                self._map(each, checkpoints[each.position], True) for each in self._accumulator.push(frame)
            ]
        if early_stop:
            early_stop.add(frame)
            if maps and (stop := early_stop.stop_at(maps[-1])) is not None:
                self._accumulator, self._early_stop, self._settled = None, None, True
                return chain(maps, self._stop(stop, early_stop))
        return maps

    def finish(self) -> Iterator[Output]:
        # A generator, so that the map goes out before the accumulator's memory is freed.
        accumulator, self._accumulator, self._early_stop = self._accumulator, None, None
        if accumulator is None:
            return
        result = self._irreplaceable() or accumulator.finish()
        if isinstance(result, str):
            self.shortfall = result
        else:
            yield self._map(result, self._header.checkpoints[-1], False)

    def _stop(self, position: int, early_stop: EarlyStop) -> Iterator[Output]:
        """Ends the scan early, and makes the final map from the bands so far.

        It reports the stop first, so that the light closes while the final map is made.
        """
        header = self._header.at_stop(position)
        reason = (
            f"The map settled after {header.band_count} of {self._header.band_count} bands: "
            f"no class changed by more than {early_stop.change:.1%}."
        )
        value = {"bands": header.band_count, "change": early_stop.change, "reason": reason}
        yield Finding(acquisition=self._acquisition, name=SETTLED, value=value)
        accumulator = BandAccumulator(header, [self._stop_predictors[position]], self._image)
        for frame in early_stop.frames:
            list(accumulator.push(frame))
        result = accumulator.finish()
        assert not isinstance(result, str), "every band of a stop is usable"
        yield self._map(result, header.checkpoints[0], False)

    def _irreplaceable(self) -> str | None:
        """Says why a lost band cannot be imputed, if the model's picked bands around it are too far away."""
        nm = self._header.wavelengths_nm
        if not (self._lost and self._header.picked and nm):
            return None
        for position, index in enumerate(self._header.band_indices(self._image)):
            around = [*nm[max(0, position - 1) : position], *nm[position + 1 : position + 2]]
            if index in self._lost and any(abs(each - nm[position]) > STAND_IN_NM for each in around):
                return (
                    f"its band at {nm[position]:g} nm is blank or could not be aligned, "
                    "and the model has none near enough to stand in for it"
                )
        return None

    def _map(self, result: PartialMap, partial: PartialModel, provisional: bool) -> ClassMap:
        probabilities, best, valid = result.prediction
        labels = labels_of(best, valid, self._values)
        np.copyto(probabilities, np.nan, where=~valid)
        size_um = self._image.pixel_size_um
        classes = len(self._values)
        header = MapHeader(
            scan_id=self._scan_id,
            acquisition=self._acquisition,
            provisional=provisional,
            bands_used=partial.bands,
            accuracy=partial.accuracy,
            accuracy_interval=partial.interval,
            notes=(*chance_notes(partial.accuracy, partial.interval, classes), *self._notes),
            classes=self._header.classes,
            class_names=self._header.class_names,
            reduction=result.reduction,
            pixel_size_um=size_um and (size_um[0] * result.reduction, size_um[1] * result.reduction),
            doubts=result.doubts + (GUESSING,) * (not provisional and near_chance(partial.accuracy, classes)),
            corrections=result.corrections,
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
    familiar(np.ones((4, 1), np.float32), {"novelty_limits": np.ones((4, 2))})
    to_probabilities(planes, {"sharpness": ones[0], "class_offsets": np.zeros(2)})
    kernel_values(ones, {"centres": ones})
    blas()
