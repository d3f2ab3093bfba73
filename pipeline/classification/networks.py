"""Runs the user's own models, which are ONNX graphs, behind the guards that every model has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...protocols.errors import InputError
from ...protocols.models.graphs import GRAPH, checked_graph, onnx_module
from ...protocols.models.hyperparameters import OnnxHyperparameters
from .bands import Band, untransformed
from .classifiers import MAX_THREADS
from .gains import SLIGHT_GAIN_ERROR, GainCheckedProjection, LightReport
from .inference import Arrays, Prediction, familiar, to_probabilities
from .published import SCREEN_PLANES

# The whole cube is held until its last band: 2 GB.
MAX_CUBE_VALUES = 2**29
BATCH_VALUES, BATCH_PIXELS = 2**21, 4096
# Votes that scikit-learn finds equal differ by this much once summed as float32.
TIE = 2e-6


class Network:
    """An ONNX graph that gives each spectrum, or patch, a class."""

    def __init__(self, data: bytes) -> None:
        runtime = onnx_module("onnxruntime")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = min(MAX_THREADS, os.cpu_count() or 1), 4
        # Spinning threads would take time from the camera.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        with _explained():
            graph = checked_graph(data).SerializeToString()
            self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or inputs[0].type != "tensor(float)" or len(inputs[0].shape) < 2:
            raise InputError("An ONNX model must have one input: a batch of float32 spectra or patches.")
        self._input = inputs[0].name
        batch, *self.shape = (size if isinstance(size, int) else None for size in inputs[0].shape)
        if batch:
            raise InputError(f"The ONNX model takes batches of just {batch}: export it with that axis free.")

    def run(self, inputs: np.ndarray, classes: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Gives the scores, one row an input, and the labels: whichever of the two the graph has."""
        with _explained():
            outputs = self._session.run(None, {self._input: np.ascontiguousarray(inputs, np.float32)})
        count, scores, labels = len(inputs), None, None
        for output in (each for each in outputs if isinstance(each, np.ndarray)):
            if output.dtype.kind == "i" and output.size == count and labels is None:
                labels = output.reshape(count)
            elif output.dtype.kind == "f" and output.size == count * classes and scores is None:
                scores = output.reshape(count, classes).astype(np.float32)
        return scores, labels


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The runtime's errors share no other base.
        raise InputError(f"The ONNX model cannot be run: {error}") from None


class CubeReader:
    """Collects the planes that tell unfamiliar spectra, then every band."""

    def __init__(self, arrays: Arrays, planes: np.ndarray) -> None:
        self._planes = planes
        self._screen = GainCheckedProjection(arrays, planes[:SCREEN_PLANES], SLIGHT_GAIN_ERROR)

    @property
    def complete(self) -> bool:
        return self._screen.complete

    @property
    def light(self) -> LightReport:
        return self._screen.light

    def add(self, band: Band) -> None:
        self._screen.add(band)
        self._planes[SCREEN_PLANES + band.position] = band.values

    def planes(self) -> np.ndarray:
        self._screen.planes()
        for wrong, right, spread in self._screen.corrections:
            for plane, change in zip(self._planes[SCREEN_PLANES:], wrong - right, strict=True):
                plane -= spread(change)
        return self._planes


class OnnxPredictor:
    def __init__(self, params: OnnxHyperparameters, arrays: Arrays) -> None:
        self._params, self._arrays = params, arrays
        self._network = Network(arrays[GRAPH].tobytes())
        self._bands, self._values = len(arrays["mean_spectrum"]), arrays["class_values"]
        self.plane_count = SCREEN_PLANES + self._bands

    def prepare(self, pixels: int) -> None:
        if pixels * self._bands > MAX_CUBE_VALUES:
            raise InputError(
                f"An ONNX model needs the whole cube in memory, and this one is over {MAX_CUBE_VALUES >> 28} "
                "GB. Crop or bin it, or train on fewer bands."
            )
        self.decide(np.ones((2, self._bands, self._params.patch, self._params.patch), np.float32))

    def reader(self, shape: tuple[int, ...]) -> CubeReader:
        return CubeReader(self._arrays, np.zeros((self.plane_count, *shape), np.float32))

    def predict(self, planes: np.ndarray, seen: np.ndarray, doubts: list[str] | None = None) -> Prediction:
        valid, side = seen & familiar(planes[:SCREEN_PLANES], self._arrays), self._params.patch
        cube = calibrated_values(planes[SCREEN_PLANES:].reshape(self._bands, -1), self._params)
        probabilities = np.zeros((len(self._values), valid.size), np.float32)
        best, places = np.zeros(valid.size, np.uint8), np.flatnonzero(valid)
        usable = np.pad(valid, side // 2)
        batch = min(BATCH_PIXELS, max(1, BATCH_VALUES // (self._bands * side**2)))
        for start in range(0, len(places), batch):
            own = places[start : start + batch]
            inputs = cube.take(_patch_places(own, usable, side), axis=1).swapaxes(0, 1)
            probabilities[:, own], best[own] = self.decide(inputs)
        valid &= np.isfinite(probabilities).all(axis=0).reshape(valid.shape)
        return Prediction(probabilities.reshape(-1, *valid.shape), best.reshape(valid.shape), valid)

    def decide(self, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives probabilities as columns, and each class's position, for pixels, bands, rows and columns."""
        params, count = self._params, len(self._values)
        scores, labels = self._network.run(as_input(patches, params), count)
        if (labels if params.labelled else scores) is None or (scores is None and params.scores != "none"):
            raise InputError(f"The ONNX model does not give a score for each of the {count} classes.")
        best = np.searchsorted(self._values, labels if labels is not None else ()).clip(0, count - 1)
        if scores is None or params.scores == "none":
            return to_probabilities(np.eye(count, dtype=np.float32)[:, best], self._arrays), best
        scores = scores.T.copy()
        if params.scores == "logits":
            scores = to_probabilities(scores, self._arrays)
        # Of equals the first wins, as in scikit-learn.
        leading = scores >= scores.max(axis=0) - TIE
        first = leading.argmax(axis=0)
        return scores.clip(0, 1), np.where(leading.sum(axis=0) > 1, first, best) if params.labelled else first


def calibrated_values(values: np.ndarray, params: OnnxHyperparameters) -> np.ndarray:
    """Undoes the model's preprocessing in place, which gives the cube's own values."""
    if params.logarithms:
        untransformed(values, values)
    values *= np.float32(params.level)
    return values


def as_input(patches: np.ndarray, params: OnnxHyperparameters) -> np.ndarray:
    """Lays pixels, bands, rows and columns out as the graph takes them."""
    return (np.moveaxis(patches, 1, -1) if params.bands_last else patches).reshape(-1, *params.input_shape)


def _patch_places(places: np.ndarray, usable: np.ndarray, side: int) -> np.ndarray:
    """Flat indices around each place. `usable` has a rim; the middle stands in for a pixel that is not."""
    middle, columns = places[:, None, None], usable.shape[1] - side + 1
    if side == 1:
        return middle
    down, across = middle // columns + np.arange(side)[:, None], middle % columns + np.arange(side)
    return np.where(usable[down, across], (down - side // 2) * columns + across - side // 2, middle)
