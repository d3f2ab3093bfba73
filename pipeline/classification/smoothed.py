"""Runs the default method's models: smoothed features, a classifier, and per-image score normalisation."""

import numpy as np

from ...protocols.models.hyperparameters import NOVELTY_COMPONENTS, Hyperparameters
from .classifiers import Classifier
from .gains import GainCheckedProjection, typical
from .inference import Arrays, Prediction, best_class, familiar, to_probabilities
from .smoothing import EdgeSmoother

FEATURES = slice(NOVELTY_COMPONENTS, -1)

SAMPLE_PIXELS = 4000
ROUNDS = 4
# A class has a say once it covers this much of the image...
SHARES = (0.005, 0.02)
# ...and leads by this much of its lead in training. Another class's tail leads by less.
LEADS = (0.25, 0.5)
# Of the least lead in training. No clear case can be turned.
LARGEST_SHIFT = 0.6


class SmoothedPredictor:
    def __init__(self, params: Hyperparameters, arrays: Arrays) -> None:
        self._params, self._arrays = params, arrays
        self._classifier = Classifier(params.classifier, arrays)
        self.plane_count = len(arrays["projection"]) + 1

    def prepare(self, pixels: int) -> None:
        self._classifier.prepare(pixels)

    def reader(self, shape: tuple[int, ...]) -> GainCheckedProjection:
        planes = np.zeros((self.plane_count, *shape), np.float32)
        return GainCheckedProjection(self._arrays, planes)

    def predict(self, planes: np.ndarray, seen: np.ndarray) -> Prediction:
        params, arrays = self._params, self._arrays
        valid = seen & familiar(planes, arrays)
        smoother = smooth_features(planes[FEATURES], valid, params, arrays)
        if not typical(planes[FEATURES], valid, arrays):
            valid = np.zeros_like(valid)
        scores = self._classifier.scores(planes[FEATURES])
        smoother.smooth(scores, params.map_smoothing_px)
        if params.levelled:
            normalise_scores(scores, valid, arrays)
        probabilities = to_probabilities(scores, arrays)
        return Prediction(probabilities, best_class(probabilities), valid)


def smooth_features(
    features: np.ndarray, valid: np.ndarray, params: Hyperparameters, arrays: Arrays
) -> EdgeSmoother:
    """Smooths in place, and gives the smoother, which also serves the map."""
    if not valid.all():
        # An absurd value could overflow, and even a link of zero passes infinity on.
        np.copyto(features, 0, where=~valid)
    smoother = EdgeSmoother(features, arrays["edge_weights"], valid)
    smoother.smooth(features, params.feature_smoothing_px)
    return smoother


def class_levels(scores: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each class's median scores, one class a row."""
    centred = scores - scores.mean(axis=0)
    return np.array([np.median(centred[:, target == own], axis=1) for own in range(len(scores))], np.float32)


def normalise_scores(
    scores: np.ndarray, valid: np.ndarray, arrays: Arrays, weight: np.ndarray | None = None
) -> None:
    """In place. `weight` is the area that each pixel stands for."""
    step = max(1, int(np.sqrt(valid.size / SAMPLE_PIXELS)))
    kept = valid[::step, ::step]
    sample = scores[:, ::step, ::step][:, kept]
    trained = arrays["class_levels"]
    leads = np.array([_lead(row, own) for own, row in enumerate(trained)])
    if not sample.size or leads.min() <= 0:
        return
    sample -= sample.mean(axis=0)
    areas = None if weight is None else weight[::step, ::step][kept]
    shift = np.zeros(len(scores))
    for _ in range(ROUNDS):
        best = best_class(sample - shift[:, None])
        shares = np.bincount(best, areas, len(scores))
        total, says = np.zeros(len(scores)), 0.0
        for own in np.flatnonzero(shares).tolist():
            median = np.median(sample[:, best == own], axis=1)
            say = np.interp(shares[own] / shares.sum(), SHARES, (0, 1))
            say *= np.interp(_lead(median - shift, own) / leads[own], LEADS, (0, 1))
            total, says = total + say * (median - trained[own]), says + say
        shift = total / max(says, 1)
        shift *= min(1, LARGEST_SHIFT * leads.min() / (np.ptp(shift) + 1e-12))
    scores -= shift.astype(np.float32)[:, None, None]


def _lead(scores: np.ndarray, own: int) -> float:
    return float(scores[own] - np.delete(scores, own).max())
