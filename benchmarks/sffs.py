"""SFFS of 9 from 55 bands on 7 + 25 lesions: leave one out, five SMOTE sets, RBF SVMs, a qualified vote."""

import time
from functools import partial
from typing import Self

import numpy as np
import sklearn
from scipy.ndimage import gaussian_filter1d
from sklearn.base import BaseEstimator
from sklearn.model_selection import LeaveOneOut
from sklearn.svm import SVC

from bandloom.analysis.selection.estimators import VotingSelector
from bandloom.analysis.selection.voting import POSITIVE_VOTES, SETS, Subset, VotingScorer, forward_search
from benchmarks.rows import Row

BANDS, MOST, PEER_MOST = 55, 9, 2
COST, GAMMA = 10.0, 1 / BANDS
# One positive found outweighs all the negatives.
POSITIVE_WORTH = 100


class Voters(BaseEstimator):
    """A row's label is twice its SMOTE set's number, plus its class."""

    def fit(self, rows: np.ndarray, labels: np.ndarray) -> Self:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            members = (labels // 2 == number for number in range(SETS))
            self.voters_ = [SVC(C=COST, gamma=GAMMA).fit(rows[each], labels[each] % 2) for each in members]
        return self

    def score(self, rows: np.ndarray, labels: np.ndarray) -> float:
        with sklearn.config_context(assume_finite=True):
            called = sum(voter.predict(rows) for voter in self.voters_) >= POSITIVE_VOTES
        return float(((called == labels) * np.where(labels, POSITIVE_WORTH, 1)).sum())


def lesions() -> tuple[np.ndarray, np.ndarray]:
    positive = np.arange(32) < 7
    values = gaussian_filter1d(np.random.default_rng(0).normal(size=(32, BANDS)), 2)
    values[positive] += 0.3 * np.sin(np.arange(BANDS) / 6)
    return (values - values.mean(axis=0)) / values.std(axis=0), positive


def peer(values: np.ndarray, positive: np.ndarray, most: int) -> tuple[tuple[int, int], list]:
    """Its best subset's hits; and its SMOTE sets, made once and not for each subset as a Pipeline would."""
    from imblearn.over_sampling import SMOTE
    from mlxtend.feature_selection import SequentialFeatureSelector

    rows, labels, folds, sets = list(values), list(positive.astype(int)), [], []
    for train, test in LeaveOneOut().split(values):
        first = len(rows)
        for number in range(SETS):
            smote = SMOTE(k_neighbors=3, random_state=number)
            made, classes = smote.fit_resample(values[train], positive[train])
            rows += list(made)
            labels += list(2 * number + classes)
            sets.append(made)
        folds.append((np.arange(first, len(rows)), test))
    search = SequentialFeatureSelector(
        Voters(), most, floating=True, scoring=Voters.score, cv=folds, n_jobs=-1
    )
    search.fit(np.array(rows), np.array(labels))
    return divmod(round(search.k_score_ * len(folds)), POSITIVE_WORTH), sets


def our_hits(values: np.ndarray, positive: np.ndarray, most: int, sets: list[np.ndarray]) -> tuple[int, int]:
    """Of the subset that our search finds on the peer's SMOTE sets, since other sets give other hits."""
    judge = VotingScorer(values, positive, list(LeaveOneOut().split(values)), 0)
    for own, theirs in zip((each for fold in judge.folds for each in fold[0]), sets, strict=True):
        own[:, :-1] = theirs.T
    return forward_search(partial(judge, cost=COST, gamma=GAMMA), BANDS, most)[most][1]


def subsets_judged(values: np.ndarray, positive: np.ndarray, most: int) -> int:
    judge, judged = VotingScorer(values, positive, list(LeaveOneOut().split(values)), 0), []

    def counting(subsets: list[Subset]) -> list[tuple[int, int]]:
        judged.extend(subsets)
        return judge(subsets, COST, GAMMA)

    forward_search(counting, BANDS, most)
    return len(judged)


def measure() -> list[Row]:
    values, positive = lesions()
    scale = subsets_judged(values, positive, MOST) / subsets_judged(values, positive, PEER_MOST)
    start = time.perf_counter()
    VotingSelector(MOST, C=COST, gamma=GAMMA, n_jobs=-1).fit(values, positive)
    ours = time.perf_counter() - start
    peer(values[:, :2], positive, 1)  # Starts its workers.
    start = time.perf_counter()
    theirs, sets = peer(values, positive, PEER_MOST)
    seconds = time.perf_counter() - start
    hits = our_hits(values, positive, PEER_MOST, sets)
    if hits[0] < theirs[0] or (hits[0] == theirs[0] and hits[1] < theirs[1] - 1):
        raise AssertionError(f"at {PEER_MOST} bands our hits are {hits}, and the peer's {theirs}")
    note = (
        f"mlxtend + imbalanced-learn, extrapolated: {seconds:.1f} s to {PEER_MOST} bands, times {scale:.1f} "
        f"for the subsets judged to {MOST}; hits on the same sets {hits} and {theirs}; synthetic"
    )
    return [Row("sffs", ours, seconds * scale, "s", 40, note)]
