"""From a checkpoint's projected planes to class probabilities. Training runs these same steps."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from ..protocols.model import NOVELTY_COMPONENTS, Recipe
from .smoothing import EdgeSmoother

Arrays = Mapping[str, np.ndarray]

FEATURES = slice(NOVELTY_COMPONENTS, -1)
# Values worked on at a time, so that they stay in the processor's cache.
CHUNK_VALUES = 2**17


@cache
def blas() -> ThreadpoolController:
    """To keep matrix products on one thread: idle ones spin, and take time from the camera."""
    return ThreadpoolController().select(user_api="blas")


def novelty_measures(planes: np.ndarray) -> list[np.ndarray]:
    """The training spectra's leading components, and the squared length of what they leave unexplained."""
    components = planes[:NOVELTY_COMPONENTS]
    return [*components, planes[-1] - np.einsum("i...,i...->...", components, components)]


def familiar(planes: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Where the spectrum is like some in training."""
    inside = np.ones(planes.shape[1:], bool)
    for measure, (low, high) in zip(novelty_measures(planes), arrays["novelty_limits"], strict=True):
        inside &= measure >= low
        inside &= measure <= high
    return inside


def smooth_features(features: np.ndarray, valid: np.ndarray, recipe: Recipe, arrays: Arrays) -> EdgeSmoother:
    """In place; gives the smoother, which also serves the map."""
    if not valid.all():
        # An absurd value could overflow, and even a link of zero passes infinity on.
        np.copyto(features, 0, where=~valid)
    smoother = EdgeSmoother(features, arrays["edge_weights"], valid)
    smoother.smooth(features, recipe.feature_smoothing_px)
    return smoother


def kernel_values(features: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Centres by pixels: the Gaussian of each pixel's distance from each centre."""
    centres, scale = arrays["centres"], arrays["kernel_scale"][0]
    # One product gives the whole of -|pixel - centre|^2.
    left = np.column_stack([2 * centres, -np.square(centres).sum(1), np.full(len(centres), -1, np.float32)])
    right = np.vstack([features, np.ones(features.shape[1], np.float32), np.square(features).sum(0)])
    exponent = (left * scale) @ right
    return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)


def class_scores(features: np.ndarray, recipe: Recipe, arrays: Arrays) -> np.ndarray:
    weights = arrays["class_weights"]
    slopes, offsets = np.ascontiguousarray(weights[:, :-1]), weights[:, -1:]
    flat = features.reshape(len(features), -1)
    scores = np.empty((len(weights), flat.shape[1]), np.float32)
    step = CHUNK_VALUES // max(weights.shape)
    with blas().limit(limits=1):
        for start in range(0, flat.shape[1], step):
            inputs = flat[:, start : start + step]
            if recipe.classifier == "rbf":
                inputs = kernel_values(inputs, arrays)
            np.add(np.dot(slopes, inputs), offsets, out=scores[:, start : start + step])
    return scores.reshape(len(weights), *features.shape[1:])


def best_class(scores: np.ndarray) -> np.ndarray:
    """`argmax` over the first axis, several times faster for a few large planes."""
    best, highest = np.zeros(scores.shape[1:], np.uint8), scores[0].copy()
    for position in range(1, len(scores)):
        np.maximum(best, (scores[position] > highest) * np.uint8(position), out=best)
        np.maximum(highest, scores[position], out=highest)
    return best


def to_probabilities(scores: np.ndarray, calibration: Arrays) -> np.ndarray:
    """The calibrated softmax over the first axis, in place."""
    scores *= calibration["sharpness"][0]
    scores += calibration["class_offsets"].reshape(-1, *[1] * (scores.ndim - 1))
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, -30, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores


def predict(
    planes: np.ndarray, seen: np.ndarray, recipe: Recipe, arrays: Arrays
) -> tuple[np.ndarray, np.ndarray]:
    """Class probabilities, and where they mean anything. Uses up `planes`."""
    valid = seen & familiar(planes, arrays)
    smoother = smooth_features(planes[FEATURES], valid, recipe, arrays)
    scores = class_scores(planes[FEATURES], recipe, arrays)
    smoother.smooth(scores, recipe.map_smoothing_px)
    return to_probabilities(scores, arrays), valid
