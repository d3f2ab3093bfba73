"""Searches for a subset of bands, and scores subsets by a vote of SVMs, each on its own SMOTE set."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.spatial.distance import cdist

from ..validation.folds import Split
from .svm import decisions

Subset = tuple[int, ...]
Scorer = Callable[[list[Subset]], Sequence[Any]]
"""Scores several subsets of one size at once. Scores are numbers or tuples, and higher is better."""
SETS = 5
BENIGN_SHARE = 0.7
# Benign takes more than 70 % of the votes, so this many make a case positive.
POSITIVE_VOTES = SETS - math.floor(BENIGN_SHARE * SETS)

NEIGHBOURS = 3


def forward_search(
    scorer: Scorer, features: int, most: int, floating: bool = True, positions: Any = None
) -> dict[int, tuple[Subset, Any]]:
    """Finds the best subset of each size, with its score, by floating search (Pudil et al., 1994) or plain.

    Among equals it adds the feature farthest from those it has, and drops the one closest to another.
    `positions` measure that distance, and are the features' numbers if left out.
    """
    places = np.arange(features) if positions is None else np.asarray(positions, float)
    scores: dict[Subset, Any] = {}
    best: dict[int, tuple[Subset, Any]] = {}

    def winner(moves: dict[int, Subset], far: bool) -> Subset:
        if new := [subset for subset in moves.values() if subset not in scores]:
            scores.update(zip(new, scorer(new), strict=True))
        top = max(scores[subset] for subset in moves.values())

        def distance(moved: int) -> float:
            return min(
                (abs(places[moved] - places[each]) for each in moves[moved] if each != moved), default=0
            )

        tied = [moved for moved, subset in moves.items() if scores[subset] == top]
        return moves[(max if far else min)(tied, key=distance)]

    def is_record(subset: Subset) -> bool:
        if len(subset) in best and scores[subset] <= best[len(subset)][1]:
            return False
        best[len(subset)] = subset, scores[subset]
        return True

    current: Subset = ()
    while len(current) < min(most, features):
        absent = (each for each in range(features) if each not in current)
        current = winner({each: tuple(sorted((*current, each))) for each in absent}, far=True)
        if not is_record(current):
            current = best[len(current)][0]
        while floating and len(current) > 2:
            smaller = winner({gone: tuple(e for e in current if e != gone) for gone in current}, far=False)
            if not is_record(smaller):
                break
            current = smaller
    return best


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
