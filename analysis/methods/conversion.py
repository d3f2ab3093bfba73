"""Turns scikit-learn classifiers into ONNX graphs, and refuses by name those that cannot be."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from ...pipeline.classification.networks import Network
from ...protocols.errors import InputError
from ...protocols.models.graphs import onnx_module

TRIAL_PIXELS = 60
OPSETS = {"": 18, "ai.onnx.ml": 3}


def unfrozen(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def check_estimator(estimator: Any) -> None:
    """Raises `InputError` unless it is a classifier whose steps all have converters."""
    estimator = unfrozen(estimator)
    aliases = onnx_module("skl2onnx._supported_operators").sklearn_operator_name_map
    for step in _steps(estimator):
        if type(step) not in aliases:
            raise _unconvertible(step, "it has no ONNX converter")
        if isinstance(step, FunctionTransformer) and step.func:
            raise _unconvertible(step, "a Python function has no ONNX converter")
    if not is_classifier(estimator):
        raise InputError(f"{name_of(estimator)} is not a classifier, nor a pipeline that ends in one.")


def try_converting(estimator: Any, bands: int, classes: list[int]) -> None:
    """Finds the settings that a converter refuses, on a few made-up spectra, before any cube is read."""
    target = np.repeat(classes, TRIAL_PIXELS)
    spectra = np.random.default_rng(0).uniform(0.1, 0.9, (len(target), bands)).astype(np.float32)
    trial = None
    # If it cannot be fitted to so few, the real fit decides.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        trial = cast(Any, clone(estimator)).fit(spectra, target)
    if trial is not None:
        to_graph(unfrozen(trial), bands)


def to_graph(fitted: Any, bands: int) -> bytes:
    try:
        return _converted(fitted, bands)
    except Exception as error:  # Converters raise all kinds.
        reason, culprit = str(error).strip().split("\n")[0][:200].rstrip("."), fitted
    steps: list[Any] = fitted.steps if isinstance(fitted, Pipeline) else []
    for count, (_, culprit) in enumerate(steps, 1):
        try:
            _converted(fitted[:count], bands)
        except Exception:
            raise _unconvertible(culprit, reason) from None
    raise _unconvertible(culprit, reason)


def name_of(estimator: Any) -> str:
    """The estimator as it would be typed, on one line."""
    if isinstance(estimator, Pipeline):
        return " + ".join(name_of(step) for _, step in estimator.steps if hasattr(step, "fit"))
    return " ".join(repr(unfrozen(estimator)).split()).removesuffix("()")


def _converted(fitted: Any, bands: int) -> bytes:
    convert = onnx_module("skl2onnx").to_onnx
    options = {"zipmap": False} if is_classifier(fitted) else None
    with warnings.catch_warnings(action="ignore"):
        # Without a name it draws one, and the same model would not be the same bytes.
        graph = convert(fitted, np.zeros((1, bands), np.float32), "model", None, OPSETS, options)
    data = graph.SerializeToString()
    Network(data)
    return data


def _steps(estimator: Any) -> Iterator[Any]:
    yield estimator
    yield from (each for each in estimator.get_params(deep=True).values() if hasattr(each, "fit"))


def _unconvertible(step: Any, reason: str) -> InputError:
    return InputError(
        f"{type(step).__name__} cannot be stored in a model: {reason}. Replace it, or leave it out."
    )
