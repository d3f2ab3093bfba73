"""Computes a method's metrics from its subjects' counts. Every subject weighs the same."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..metrics import Estimate, concordant_pairs, rates, ratio, subject_weights
from ..validation.accuracy import balanced_accuracy
from .units import LOG_ODDS, SubjectCounts

RESAMPLES = 2000
RATES = ("sensitivity", "specificity", "precision", "f_score", "dice", "accuracy", "unclassified")
NAMES = (*RATES[:2], "auc", *RATES[2:])


class QPoint(NamedTuple):
    """The point of the ROC curve that is nearest to perfect."""

    sensitivity: float
    specificity: float
    threshold: float


class StudyMetrics:
    """Gives means over subjects, their bootstrap intervals, and the ROC curve."""

    def __init__(self, tallies: Sequence[SubjectCounts], positive: np.ndarray, seed: int = 0) -> None:
        confusions, ranks = np.array([o.confusion for o in tallies]), np.array([o.ranks for o in tallies])
        self.confusion: np.ndarray = confusions.sum(axis=0)
        self.counts: np.ndarray = confusions.sum(axis=(1, 2))
        self.pooled = {name: float(value) for name, value in rates(self.confusion, positive).items()}
        """Of all pixels or regions together, so that subjects with more weigh more."""
        totals, found = confusions.sum(axis=2), confusions.diagonal(axis1=1, axis2=2)
        self.balanced_accuracy = balanced_accuracy(ratio(found, totals), totals)
        """The figure that training states."""
        self._present = ranks.any(axis=2).T
        self._shares = np.nan_to_num(ratio(ranks, ranks.sum(axis=2, keepdims=True))).transpose(1, 0, 2)
        # How often one subject's positives outrank another's negatives.
        self._wins = concordant_pairs(*self._shares)
        own_auc = np.where(self._present.all(axis=0), self._wins.diagonal().clip(0, 1), np.nan)
        self.by_subject = rates(confusions, positive) | {"auc": own_auc}
        # The first row takes each subject once. Methods get the same draws, so they compare in pairs.
        self._weights = np.array(list(subject_weights(len(tallies), RESAMPLES, seed)))

    def estimate(self, name: str) -> Estimate:
        estimate = Estimate.of(self._resampled[name])
        # A share of unclassified pixels is no verdict on a subject, and may truly be none.
        return estimate if name == "unclassified" else estimate.widened(self._subjects_behind(name))

    def difference(self, other: "StudyMetrics", name: str) -> Estimate:
        """Estimates a metric of this less that of the other, which has the same subjects."""
        return Estimate.of(self._resampled[name] - other._resampled[name])

    def deviation(self, name: str) -> float:
        """The standard deviation between subjects."""
        values = self.by_subject[name][~np.isnan(self.by_subject[name])]
        return float(values.std(ddof=1)) if len(values) > 1 else np.nan

    @cached_property
    def roc(self) -> np.ndarray:
        """Rows of sensitivity, specificity and threshold, by rising threshold."""
        mean = ratio(self._shares.sum(axis=1), self._present.sum(axis=1, keepdims=True))
        below = mean.cumsum(axis=1)[:, :-1].clip(0, 1)
        thresholds = np.r_[0, 1 / (1 + np.exp(-LOG_ODDS)), 1]
        return np.column_stack([1 - below[1], below[0], thresholds])[np.r_[True, mean[:, 1:-1].any(axis=0)]]

    @property
    def q_point(self) -> QPoint:
        return QPoint(*self.roc[np.argmin(np.hypot(*(1 - self.roc[:, :2].T)))].tolist())

    def _subjects_behind(self, name: str) -> int:
        defined = self._present if name == "auc" else ~np.isnan(self.by_subject[name])
        return int(defined.sum(axis=-1).min())

    @cached_property
    def _resampled(self) -> dict[str, np.ndarray]:
        weights = self._weights
        means = {
            name: ratio(weights @ np.nan_to_num(values), weights @ ~np.isnan(values))
            for name, values in self.by_subject.items()
        }
        pairs = (weights @ self._present.T).prod(axis=1)
        means["auc"] = ratio(((weights @ self._wins) * weights).sum(axis=1), pairs).clip(0, 1)
        # Resampling one subject would give an interval of no width.
        for name, values in means.items():
            if self._subjects_behind(name) < 2:
                values[1:] = np.nan
        return means
