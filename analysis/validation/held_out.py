"""A classifier's scores on held-out pixels: how often they are right, and what probabilities they mean."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.optimize

from ...pipeline.classification.inference import Arrays, best_class, to_probabilities
from ..metrics import Estimate, ratio
from .accuracy import balanced_accuracy

CALIBRATION_PIXELS_PER_CLASS = 3000
# Where no held-out pixel is wrong, this doubt keeps the probabilities short of certainty.
DOUBT = 1e-3


class Predictions(NamedTuple):
    """The scores and true classes of held-out pixels, which lie along the last axis."""

    target: np.ndarray
    weight: np.ndarray
    valid: np.ndarray
    scores: np.ndarray
    group: np.ndarray
    """The number of each one's subject or, where there is only one, of its fold of blocks."""

    @classmethod
    def joined(cls, predicted: Iterable["Predictions"]) -> "Predictions":
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*predicted, strict=True)))

    def calibrated(self, calibration: Arrays) -> "Predictions":
        return self._replace(scores=to_probabilities(self.scores.copy(), calibration))

    def recalls(self) -> np.ndarray:
        """Each class's share of pixels found; NaN for a class that is absent."""
        classes = len(self.scores)
        correct = self.valid & (best_class(self.scores) == self.target)
        found, total = (np.bincount(self.target, w, classes) for w in (self.weight * correct, self.weight))
        return np.divide(found, total, out=np.full(classes, np.nan), where=total > 0)

    def accuracy(self, repeats: int = 1) -> Estimate:
        """Estimates balanced accuracy, as `evaluate` does.

        Each case may be here `repeats` times, from as many splits.
        """
        classes = len(self.scores)
        cells, size = self.group * classes + self.target, (self.group.max(initial=0) + 1) * classes
        correct = self.valid & (best_class(self.scores) == self.target)
        found, total, counts = (
            np.bincount(cells, w, size).reshape(-1, classes)
            for w in (self.weight * correct, self.weight, None)
        )
        return balanced_accuracy(ratio(found, total), counts / repeats)


def calibrate(predictions: Predictions, shift: bool) -> dict[str, np.ndarray]:
    """Fits the softmax's factor, and with `shift` its offsets, by log loss with classes weighed equally."""
    classes = len(predictions.scores)
    members = [
        np.flatnonzero(predictions.valid & (predictions.target == position)) for position in range(classes)
    ]
    chosen = np.concatenate([each[:: len(each) // CALIBRATION_PIXELS_PER_CLASS + 1] for each in members])
    target, scores = predictions.target[chosen], predictions.scores.take(chosen, axis=1).astype(float)
    weight = predictions.weight[chosen] / np.bincount(target, predictions.weight[chosen])[target]
    truth = np.eye(classes)[:, target] * (1 - DOUBT) + DOUBT / classes
    scores -= scores.mean(axis=0)
    spread = (scores.std() if scores.size else 0) + 1e-9
    scores /= spread

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = parameters[0] * scores + parameters[1:, None]
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        excess = (np.exp(logits) - truth) * weight
        return -float(weight @ (truth * logits).sum(axis=0)), np.r_[
            (excess * scores).sum(), excess.sum(axis=1)
        ]

    # A class that was never held out would otherwise be ruled out altogether.
    offsets = (None, None) if shift and all(len(each) for each in members) else (0, 0)
    start, bounds = np.r_[1.0, np.zeros(classes)], [(0, None), *[offsets] * classes]
    best = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-6).x
    return {"sharpness": (best[:1] / spread).astype(np.float32), "class_offsets": best[1:].astype(np.float32)}
