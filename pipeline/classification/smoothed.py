"""Runs a recipe of the default's family."""

import numpy as np

from ...protocols.models.hyperparameters import NOVELTY_COMPONENTS, Hyperparameters
from .classifiers import Classifier
from .gains import GainCheckedProjection, typical
from .inference import Arrays, Prediction, best_class, familiar, to_probabilities
from .score_normalisation import level
from .smoothing import EdgeSmoother

FEATURES = slice(NOVELTY_COMPONENTS, -1)


class SmoothedPredictor:
    def __init__(self, recipe: Hyperparameters, arrays: Arrays) -> None:
        self._recipe, self._arrays = recipe, arrays
        self._classifier = Classifier(recipe.classifier, arrays)
        self.plane_count = len(arrays["projection"]) + 1

    def prepare(self, pixels: int) -> None:
        self._classifier.prepare(pixels)

    def reader(self, shape: tuple[int, ...]) -> GainCheckedProjection:
        planes = np.zeros((self.plane_count, *shape), np.float32)
        return GainCheckedProjection(self._arrays, planes)

    def predict(self, planes: np.ndarray, seen: np.ndarray) -> Prediction:
        recipe, arrays = self._recipe, self._arrays
        valid = seen & familiar(planes, arrays)
        smoother = smooth_features(planes[FEATURES], valid, recipe, arrays)
        if not typical(planes[FEATURES], valid, arrays):
            valid = np.zeros_like(valid)
        scores = self._classifier.scores(planes[FEATURES])
        smoother.smooth(scores, recipe.map_smoothing_px)
        if recipe.levelled:
            level(scores, valid, arrays)
        probabilities = to_probabilities(scores, arrays)
        return Prediction(probabilities, best_class(probabilities), valid)


def smooth_features(
    features: np.ndarray, valid: np.ndarray, recipe: Hyperparameters, arrays: Arrays
) -> EdgeSmoother:
    """In place; gives the smoother, which also serves the map."""
    if not valid.all():
        # An absurd value could overflow, and even a link of zero passes infinity on.
        np.copyto(features, 0, where=~valid)
    smoother = EdgeSmoother(features, arrays["edge_weights"], valid)
    smoother.smooth(features, recipe.feature_smoothing_px)
    return smoother
