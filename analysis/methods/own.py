"""Makes a method of the user's own scikit-learn classifier, or of an ONNX network that is trained already."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from ...pipeline.classification.illumination import USUAL_GAIN_ERROR
from ...pipeline.classification.networks import Network, OnnxPredictor, as_input, calibrated_values
from ...protocols.errors import InputError
from ...protocols.models.graphs import GRAPH, checked_graph
from ...protocols.models.hyperparameters import MAX_PATCH, OnnxHyperparameters
from ...store.model import MAX_MODEL_BYTES
from ..training.fitting import fit_screen, shrunk
from ..training.patches import Patch, PixelSample
from ..validation.model_selection import Fitted, Learned
from .conversion import check_estimator, name_of, to_graph, try_converting, unfrozen
from .pixels import PixelMethod, TrainingTask
from .published import pixel_values

# The rest is for the provisional maps' arrays.
MAX_GRAPH_BYTES = MAX_MODEL_BYTES - 4 * 2**20
# Of the training pixels, on which a graph must give its estimator's labels.
LEAST_AGREEMENT = 0.995
TRIAL_PIXELS = 64


def estimator_method(estimator: Any) -> PixelMethod:
    check_estimator(estimator)
    return PixelMethod(partial(_fit_estimator, estimator), check_task=partial(try_converting, estimator))


def network_method(path: Path) -> PixelMethod:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_GRAPH_BYTES + 1)
        _check_size(data, str(path), "Use a smaller network.")
        checked_graph(data)
    except OSError as error:
        raise InputError(f"The network {path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The network {path} cannot be used: {error}.") from None
    return PixelMethod(partial(_fit_network, path.name, data), check_task=partial(_layout, path.name, data))


def _fit_estimator(estimator: Any, task: TrainingTask) -> Fitted:
    name, bands, last = name_of(estimator), task.bands.band_count, list[Any]()
    params = _params(
        task,
        name=name,
        input_shape=(bands,),
        scores="probabilities" if hasattr(estimator, "predict_proba") else "none",
        labelled=True,
        pretrained=unfrozen(estimator) is not estimator,
    )

    def learn(patches: Sequence[Patch], pixels: PixelSample) -> Learned:
        spectra = calibrated_values(_spectra(patches, pixels), params)
        try:
            fitted = unfrozen(
                _seeded(estimator, task.seed).fit(spectra, np.take(task.classes, pixels.target))
            )
            own = fitted.predict(spectra)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} cannot be fitted: {error}") from None
        if list(fitted.classes_) != list(task.classes):
            raise InputError(f"{name} knows the classes {fitted.classes_}, but the labels {task.classes}.")
        graph = to_graph(fitted, bands)
        _check_size(graph, name, "Use fewer or shallower trees, or fewer weights.")
        arrays = _arrays(graph, task, patches, pixels)
        _, best = OnnxPredictor(params, arrays).decide(spectra[..., None, None])
        if (agreement := np.mean(np.take(task.classes, best) == own)) < LEAST_AGREEMENT:
            raise InputError(
                f"As ONNX, {name} gives its own labels on only {agreement:.1%} of the training pixels. "
                "Scale the spectra first, or use another classifier."
            )
        last[:] = [fitted]
        return params, arrays

    model, arrays, _ = task.validation.fit_with(learn, task.report)
    if params.scores == "none":
        # A bare label is as likely to be right as held-out labels were.
        chance = 1 / len(task.classes)
        right = np.clip(model.accuracy or 0, chance + 0.01, 0.999)
        arrays["sharpness"] = np.log([right / (1 - right) * (len(task.classes) - 1)]).astype(np.float32)
    return Fitted(model, arrays, last[0])


def _fit_network(name: str, graph: bytes, task: TrainingTask) -> Fitted:
    layout = _layout(name, graph, task.bands.band_count, task.classes)
    params = _params(task, name=name, scores="logits", pretrained=True, **layout)

    def learn(patches: Sequence[Patch], pixels: PixelSample) -> Learned:
        some = calibrated_values(_spectra(patches, pixels)[:: len(pixels.target) // TRIAL_PIXELS + 1], params)
        even = np.broadcast_to(some[..., None, None], (*some.shape, params.patch, params.patch))
        scores, _ = Network(graph).run(as_input(even, params), len(task.classes))
        shares = scores is not None and scores.min() > -1e-4 and np.allclose(scores.sum(axis=1), 1, atol=1e-3)
        own = params.replace(scores="probabilities" if shares else "logits")
        return own, _arrays(graph, task, patches, pixels)

    return task.validation.fit_with(learn, task.report)


def _layout(name: str, graph: bytes, bands: int, classes: Sequence[int]) -> dict[str, Any]:
    """Reads from a network's input whether it takes spectra or patches, and tries its output."""
    network = Network(graph)
    sizes = [size for size in network.shape if size != 1]
    side = sizes[1] if len(sizes) == 3 and sizes[1] else 1
    first, last = [[bands], [bands]] if side == 1 else [[bands, side, side], [side, side, bands]]
    if sizes not in (first, last) or side % 2 == 0 or side > MAX_PATCH:
        raise InputError(
            f"{name} takes inputs of {network.shape}, but the cubes have {bands} bands. It must take a "
            f"spectrum, or a square patch of an odd side up to {MAX_PATCH}, with the bands first or last."
        )
    if network.run(np.ones((2, *(size or 1 for size in network.shape))), len(classes))[0] is None:
        raise InputError(f"{name} must give one score for each of the labels' {len(classes)} classes.")
    return {"input_shape": network.shape, "patch": side, "bands_last": sizes != first}


def _params(task: TrainingTask, **fields: Any) -> OnnxHyperparameters:
    logarithms = task.preprocessing.transform == "log"
    return OnnxHyperparameters(logarithms=logarithms, level=task.preprocessing.level, **fields)


def _spectra(patches: Sequence[Patch], pixels: PixelSample) -> np.ndarray:
    return pixel_values(patches, pixels, np.zeros(1, int))[:, 0, 0]


def _arrays(
    graph: bytes, task: TrainingTask, patches: Sequence[Patch], pixels: PixelSample
) -> dict[str, np.ndarray]:
    # A change of light is corrected only where that leaves the classes apart, along these axes.
    within = shrunk(pixels.within_classes + USUAL_GAIN_ERROR**2 * np.eye(task.bands.band_count))
    axes = np.linalg.solve(within, (pixels.means - pixels.means.mean(axis=0)).T).T
    arrays = fit_screen(pixels, _spectra(patches, pixels).T) | {
        "class_values": task.classes,
        "class_axes": axes,
        "sharpness": [1],
        "class_offsets": np.zeros(len(task.classes)),
    }
    floats = {name: np.ascontiguousarray(each, np.float32) for name, each in arrays.items()}
    return floats | {GRAPH: np.frombuffer(graph, np.uint8)}


def _seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, in which every step that has no seed of its own has this one."""
    fresh = cast(Any, clone(estimator))
    unset = [k for k, value in fresh.get_params().items() if k.endswith("random_state") and value is None]
    return fresh.set_params(**dict.fromkeys(unset, seed)) if unset else fresh


def _check_size(graph: bytes, name: str, advice: str) -> None:
    if len(graph) > MAX_GRAPH_BYTES:
        raise InputError(f"{name} takes over the {MAX_GRAPH_BYTES >> 20} MB allowed. {advice}")
