"""Band selectors for scikit-learn. Each transforms to its bands, and also classifies by them.

Of the two classes, the one that sorts last (True, or 1) is the positive one.
"""

from abc import abstractmethod
from copy import copy
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from ...protocols.errors import InputError
from ..estimators import DataError
from ..estimators.inputs import checked, labelled
from ..validation.folds import balanced_sample, subject_splits
from .voting import POSITIVE_VOTES, SETS, Subset, VotingScorer, balanced_sets, forward_search

MAX_BANDS = 64
COSTS = (1.0, 10.0, 100.0)
GAMMAS = (1.0, 0.1, 10.0)
"""Over the number of bands; the first of equally good settings is taken."""
LEAVE_ONE_OUT_SUBJECTS = 40
MAX_VOTING_ROWS = 1000
SHRINKAGE = 1e-4
SVM_ROWS = 4000


class _BandSelector(SelectorMixin, ClassifierMixin, BaseEstimator):
    max_bands: int
    bands_: list[int]
    path_: dict[int, tuple[Subset, Any]]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Selects the bands, and fits the classifier on them.

        `groups` names each row's subject; left out, the rows are independent.
        """
        values, self.classes_, target, subjects = labelled(self, X, y, groups, dtype=float)
        if not 1 <= self.max_bands <= MAX_BANDS:
            raise InputError(f"The most bands to choose must be from 1 to {MAX_BANDS}, not {self.max_bands}.")
        if len(self.classes_) != 2:
            raise DataError(f"Only binary classification is supported. There are {target.max() + 1} classes.")
        self.scaler_ = StandardScaler().fit(values)
        standard = np.asarray(self.scaler_.transform(values))
        self._search(standard, target == 1, subjects)
        self._fit_classifier(standard, target == 1)
        return self

    def with_size(self, size: int, X: Any, y: Any) -> Self:
        """A copy on the best `size` bands that its search found, given the rows that it was fitted on."""
        other = copy(self)
        other.bands_ = list(self.path_[size][0])
        other._fit_classifier(np.asarray(self.scaler_.transform(X)), np.asarray(y) == self.classes_[1])
        return other

    def decision_function(self, X: Any) -> np.ndarray:
        values = checked(self, X, dtype=float)
        return self._decide(np.asarray(self.scaler_.transform(values))[:, self.bands_])

    def predict(self, X: Any) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def _get_support_mask(self) -> np.ndarray:  # pyright: ignore[reportIncompatibleMethodOverride]
        check_is_fitted(self)
        return np.isin(np.arange(np.size(self.scaler_.mean_)), self.bands_)  # pyright: ignore[reportArgumentType]

    def __sklearn_tags__(self) -> Any:
        tags: Any = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @abstractmethod
    def _search(self, values: np.ndarray, positive: np.ndarray, groups: np.ndarray) -> None:
        """Sets `path_` and `bands_`, from standardised values."""

    @abstractmethod
    def _fit_classifier(self, values: np.ndarray, positive: np.ndarray) -> None: ...

    @abstractmethod
    def _decide(self, values: np.ndarray) -> np.ndarray:
        """Gives decision values from the chosen bands; above zero for a positive case."""


class VotingSelector(_BandSelector):
    """SFFS by sensitivity, then specificity, of five RBF SVMs on SMOTE sets under a qualified vote.

    `C` and `gamma`, on standardised bands, are found by a 3-fold grid search on all bands if left out.
    `path_` holds the best subset of each size with its hits, which flatter: the search saw those cases.
    """

    def __init__(
        self,
        max_bands: int = 9,
        wavelengths: Any = None,
        C: float | None = None,
        gamma: float | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_bands = max_bands
        self.wavelengths = wavelengths
        self.C = C
        self.gamma = gamma
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _search(self, values: np.ndarray, positive: np.ndarray, groups: np.ndarray) -> None:
        if len(values) > MAX_VOTING_ROWS:
            raise InputError(f"The voting search takes at most {MAX_VOTING_ROWS} rows: use 'mahalanobis'.")
        seed = self.random_state
        self.C_, self.gamma_ = self._tune(values, positive, groups)
        if len(np.unique(groups)) <= LEAVE_ONE_OUT_SUBJECTS:
            folds = list(LeaveOneGroupOut().split(values, positive, groups))
        else:
            folds = subject_splits(positive, groups, 5, seed)
        scorer = partial(
            VotingScorer(values, positive, folds, seed, self.n_jobs), cost=self.C_, gamma=self.gamma_
        )
        self.path_ = forward_search(scorer, values.shape[1], self.max_bands, positions=self.wavelengths)
        self.bands_ = list(max(self.path_.values(), key=lambda found: found[1])[0])

    def _fit_classifier(self, values: np.ndarray, positive: np.ndarray) -> None:
        sets, labels = balanced_sets(values, positive, SETS, np.random.default_rng(self.random_state))
        self.voters_ = [SVC(C=self.C_, gamma=self.gamma_).fit(each[:, self.bands_], labels) for each in sets]  # pyright: ignore[reportArgumentType]

    def _tune(self, values: np.ndarray, positive: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
        bands, seed = values.shape[1], self.random_state
        scorer = VotingScorer(values, positive, subject_splits(positive, groups, 3, seed), seed)

        def balanced_accuracy(setting: tuple[float, float]) -> float:
            ((found, cleared),) = scorer([tuple(range(bands))], *setting)
            return found / positive.sum() + cleared / (~positive).sum()

        gammas = [self.gamma] if self.gamma else [each / bands for each in GAMMAS]
        return max(product([self.C] if self.C else COSTS, gammas), key=balanced_accuracy)

    def _decide(self, values: np.ndarray) -> np.ndarray:
        """The deciding voter's value: above zero just when the vote is positive."""
        return np.sort([voter.decision_function(values) for voter in self.voters_], axis=0)[-POSITIVE_VOTES]


class MahalanobisSelector(_BandSelector):
    """SFFS by the Mahalanobis distance between the classes, then an RBF SVM on the whitened bands.

    It needs no fit for each subset, and finds small differences between bands that rise and fall together.
    """

    def __init__(self, max_bands: int = 9, random_state: int = 0) -> None:
        self.max_bands = max_bands
        self.random_state = random_state

    def _search(self, values: np.ndarray, positive: np.ndarray, groups: np.ndarray) -> None:
        means = np.array([values[~positive].mean(axis=0), values[positive].mean(axis=0)])
        within = values - means[positive.astype(int)]
        self.covariance_ = within.T @ within / len(values) + SHRINKAGE * np.eye(values.shape[1])
        scorer = partial(squared_distances, means[1] - means[0], self.covariance_)
        self.path_ = forward_search(scorer, values.shape[1], self.max_bands)
        balance = positive.mean() * (1 - positive.mean())

        def information(found: tuple[Subset, float]) -> float:
            """Akaike's criterion: a band must add more than chance would."""
            return len(values) * np.log1p(balance * found[1]) - 2 * len(found[0])

        self.bands_ = list(max(self.path_.values(), key=information)[0])

    def _fit_classifier(self, values: np.ndarray, positive: np.ndarray) -> None:
        own = self.covariance_[np.ix_(self.bands_, self.bands_)]
        self.whitening_ = np.linalg.inv(np.linalg.cholesky(own)).T
        rows = balanced_sample(~positive, SVM_ROWS, self.random_state)
        self.svm_ = SVC(gamma="auto", class_weight="balanced")
        self.svm_.fit(values[rows][:, self.bands_] @ self.whitening_, positive[rows])

    def _decide(self, values: np.ndarray) -> np.ndarray:
        return self.svm_.decision_function(values @ self.whitening_)


def squared_distances(gap: np.ndarray, covariance: np.ndarray, subsets: list[Subset]) -> list[float]:
    chosen = np.array(subsets)
    solved = np.linalg.solve(covariance[chosen[:, :, None], chosen[:, None, :]], gap[chosen][..., None])
    return (solved[..., 0] * gap[chosen]).sum(axis=1).tolist()
