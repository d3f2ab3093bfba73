"""An RBF SVM that tunes itself, and whose fitted form is the plain arrays that the live stage runs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from ...pipeline.classification.classifiers import Classifier
from ...pipeline.classification.inference import to_probabilities
from ..validation.folds import assign_folds, splits_of, unsplit_classes
from ..validation.held_out import Predictions, calibrate
from .inputs import checked, labelled

POWERS_OF_TWO = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
FOLDS = 3
SEARCH_ROWS = 600


class TunedSvm(ClassifierMixin, BaseEstimator):
    """Finds C and gamma by a 3-fold grid search, and fits its probabilities on those folds' held-out scores.

    Give `groups` to `fit` to keep each subject in one fold. Several classes are each set against the rest.
    If a class lies in one group, nothing can be held out: C and gamma are then the middle of the grid, and
    the probabilities are fitted on the training scores.
    """

    def __init__(
        self, costs: Sequence[float] = POWERS_OF_TWO, gammas: Sequence[float] = POWERS_OF_TWO
    ) -> None:
        self.costs = costs
        self.gammas = gammas

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        rows, self.classes_, target, groups = labelled(self, X, y, groups)
        counts = np.bincount(target)
        # The search takes an even share of each class.
        step = [-(-count * len(counts) // SEARCH_ROWS) for count in counts]
        few = np.concatenate([np.flatnonzero(target == own)[::each] for own, each in enumerate(step)])
        grid = {"C": list(self.costs), "gamma": list(self.gammas)}
        folds = assign_folds(target, groups, FOLDS)
        if unsplit_classes(target[few], folds[few]):
            self.best_params_: dict[str, Any] = {
                name: values[(len(values) - 1) // 2] for name, values in grid.items()
            }
            scores = _scores(self._arrays(rows, target), rows)
        else:
            search = GridSearchCV(SVC(), grid, cv=splits_of(folds[few]), refit=False)
            self.best_params_ = search.fit(rows[few], target[few]).best_params_
            scores = np.empty((len(counts), len(rows)), np.float32)
            for rest, held in splits_of(folds):
                scores[:, held] = _scores(self._arrays(rows[rest], target[rest]), rows[held])
        predictions = Predictions(target, np.ones(len(rows)), np.ones(len(rows), bool), scores, folds)
        self.arrays_ = self._arrays(rows, target) | calibrate(predictions, shift=False)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = checked(self, X)
        return to_probabilities(_scores(self.arrays_, rows), self.arrays_).T

    def predict(self, X: Any) -> np.ndarray:
        rows = checked(self, X)
        return self.classes_[_scores(self.arrays_, rows).argmax(axis=0)]

    def _arrays(self, rows: np.ndarray, target: np.ndarray) -> dict[str, np.ndarray]:
        classes = len(self.classes_)
        weights = np.zeros((classes, len(rows) + 1), np.float32)
        for own in [1] if classes == 2 else range(classes):
            svm = SVC(class_weight="balanced", **self.best_params_).fit(rows, target == own)
            weights[own, [*svm.support_, -1]] = np.append(svm.dual_coef_, svm.intercept_)
        supporting = np.flatnonzero(weights[:, :-1].any(axis=0))
        return {
            "centres": rows[supporting].astype(np.float32),
            "kernel_scale": np.array([self.best_params_["gamma"]], np.float32),
            "class_weights": np.ascontiguousarray(weights[:, [*supporting, -1]]),
        }


def _scores(arrays: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
    return Classifier("svm", arrays).scores(np.ascontiguousarray(rows.T, np.float32))
