"""Scores subsets of bands by a qualified vote of SVMs, each trained on its own SMOTE set."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.spatial.distance import cdist

from ..validation.folds import Split
from .search import Subset
from .svm import decisions

SETS = 5
BENIGN_SHARE = 0.7
# Benign takes more than 70 % of the votes, so this many make a case positive.
POSITIVE_VOTES = SETS - math.floor(BENIGN_SHARE * SETS)

NEIGHBOURS = 3


class VotingScorer:
    """Scores a subset by the positives that it finds over the folds, then by the negatives."""

    def __init__(
        self,
        values: np.ndarray,
        positive: np.ndarray,
        folds: Sequence[Split],
        seed: int,
        jobs: int | None = None,
    ) -> None:
        rng = np.random.default_rng(seed)
        self._jobs = jobs
        self.folds: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        """Sets, bands, rows (the test rows last); the training rows' signs; the test rows' truth."""
        for train, test in folds:
            sets, labels = balanced_sets(values[train], positive[train], SETS, rng)
            rows = np.concatenate([sets, np.broadcast_to(values[test], (SETS, *values[test].shape))], axis=1)
            bands = np.ascontiguousarray(rows.transpose(0, 2, 1), np.float32)
            self.folds.append((bands, np.where(labels, 1, -1).astype(np.float32), positive[test]))

    def __call__(self, subsets: list[Subset], cost: float, gamma: float) -> list[tuple[int, int]]:
        chosen = np.array(subsets)
        if self._jobs is None or len(subsets) < 16:
            hits: Any = [_hits(*fold, chosen, cost, gamma) for fold in self.folds]
        else:
            jobs = (delayed(_hits)(*fold, chosen, cost, gamma) for fold in self.folds)
            hits = Parallel(self._jobs, prefer="threads")(jobs)
        return [(found, cleared) for found, cleared in np.sum(hits, axis=0).tolist()]


def _hits(
    sets: np.ndarray, signs: np.ndarray, truth: np.ndarray, subsets: np.ndarray, cost: float, gamma: float
) -> np.ndarray:
    votes = np.zeros((len(subsets), len(truth)), int)
    for cast, bands in enumerate(sets):
        # A vote that cannot change the outcome is not taken.
        open_ = ((votes < POSITIVE_VOTES) & (votes + SETS - cast >= POSITIVE_VOTES)).any(axis=1)
        if open_.any():
            votes[open_] += decisions(bands, signs, subsets[open_], cost, gamma) > 0
    called = votes >= POSITIVE_VOTES
    return np.c_[(called & truth).sum(axis=1), (~called & ~truth).sum(axis=1)]


def balanced_sets(
    values: np.ndarray, positive: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Balances two classes by SMOTE (Chawla et al., 2002), with points between neighbours of the rarer one.

    Gives sets, rows, bands, each beginning with the real rows; and the labels that all the sets share.
    """
    rare_class = bool(2 * positive.sum() < len(positive))
    rare = values[positive == rare_class]
    needed = len(values) - 2 * len(rare)
    distances = cdist(rare, rare)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1)[:, : max(min(NEIGHBOURS, len(rare) - 1), 1)]
    starts = np.array([np.resize(rng.permutation(len(rare)), needed) for _ in range(count)], int)
    ends = nearest[starts, rng.integers(nearest.shape[1], size=starts.shape)]
    made = rare[starts] + rng.random((count, needed, 1)) * (rare[ends] - rare[starts])
    real = np.broadcast_to(values, (count, *values.shape))
    return np.concatenate([real, made], axis=1), np.r_[positive, np.full(needed, rare_class)]
