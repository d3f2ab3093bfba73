"""Minimum redundancy, maximum relevance: feature selection by mutual information."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from ...pipeline.compute.kernels import compiled
from .inputs import labelled

BINS = 16
QUANTILE_ROWS = 1024


class Mrmr(SelectorMixin, BaseEstimator):
    """Adds, each time, the feature whose relevance most exceeds its mean redundancy with those chosen.

    `ranking_` has the chosen in order, and `relevance_` each feature's information on the class, in nats.
    """

    def __init__(self, n_features: int = 20) -> None:
        self.n_features = n_features

    def fit(self, X: Any, y: Any) -> Self:
        values, classes, target, _ = labelled(self, X, y)
        if len(classes) > BINS:
            raise ValueError(f"mRMR tells up to {BINS} classes apart, not {len(classes)}.")
        codes = binned(values)
        self.relevance_ = information(codes, target.astype(np.uint8))
        # A constant is redundant with nothing, so would otherwise be chosen early.
        merit = np.where(np.ptp(codes, axis=1) > 0, self.relevance_, -1e9)
        redundancy, ranking = np.zeros(len(codes)), []
        for count in range(min(self.n_features, len(codes))):
            if ranking:
                redundancy += information(codes, codes[ranking[-1]])
            ranking.append(int(np.argmax(merit - redundancy / max(count, 1))))
            merit[ranking[-1]] = -np.inf
        self.ranking_ = np.array(ranking)
        return self

    def _get_support_mask(self) -> np.ndarray:  # pyright: ignore[reportIncompatibleMethodOverride]
        check_is_fitted(self)
        return np.isin(np.arange(len(self.relevance_)), self.ranking_)


def binned(values: np.ndarray) -> np.ndarray:
    """Gives each value's bin, of 16 that are about equally full, as features by samples."""
    columns = np.ascontiguousarray(values.T)
    sample = np.sort(columns[:, :: len(values) // QUANTILE_ROWS + 1], axis=1)
    codes = np.zeros(columns.shape, np.uint8)
    for edge in sample[:, np.arange(1, BINS) * sample.shape[1] // BINS].T:
        codes += columns > edge[:, None]
    return codes


def pairwise_information(codes: np.ndarray) -> np.ndarray:
    matrix = np.zeros((len(codes), len(codes)), np.float32)
    for row in range(len(codes)):
        matrix[row, row:] = matrix[row:, row] = information(codes[row:], codes[row])
    return matrix


@compiled()
def information(codes: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The mutual information of each row of bins with `other`."""
    size = len(other)
    counts = np.arange(size + 1.0)
    n_log_n = counts * np.log(np.maximum(counts, 1))
    shifted, out = (other * BINS).astype(np.uint8), np.empty(len(codes))
    cells, joint = np.empty(size, np.uint8), np.empty(BINS * BINS, np.int32)
    for feature in range(len(codes)):
        own = codes[feature]
        for i in range(size):
            cells[i] = shifted[i] | own[i]
        joint[:] = 0
        for i in range(size):
            joint[cells[i]] += 1
        total = n_log_n[size]
        for a in range(BINS):
            row = column = 0
            for b in range(BINS):
                total += n_log_n[joint[a * BINS + b]]
                row, column = row + joint[a * BINS + b], column + joint[b * BINS + a]
            total -= n_log_n[row] + n_log_n[column]
        out[feature] = total / size
    return out
