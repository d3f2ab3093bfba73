"""The features, the selector and the classifiers of the region methods, for any scikit-learn pipeline."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from ...pipeline.regions.features import ColourImage, RegionMask
from ...pipeline.regions.inference import class_scores
from ...protocols.models.regions import FEATURES
from ..estimators.inputs import checked, labelled
from ..validation.folds import assign_folds, splits_of
from .scorers import LEAST_LEAF, RIDGE, LinearScorer, TreeScorer

FOLDS, REPEATS = 5, 25
SIGNIFICANCE = 0.05


class RegionFeatures(TransformerMixin, BaseEstimator):
    """Measures regions. A sample is an image (RGB, rows, columns), a region's mask, and the normal one's.

    Gives the 98 features; NaN where one is undefined, and throughout for a region that is mostly NaN.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.n_features_out_ = len(FEATURES)
        return self

    def transform(self, X: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
        rows = np.full((len(X), len(FEATURES)), np.nan)
        for row, (image, region, normal) in zip(rows, X, strict=True):
            if not image.shape == (3, *region.shape) == (3, *normal.shape):
                raise ValueError("An image must be three planes, each of the size of its two masks.")
            (found,) = ColourImage(list(image)).features([_cropped(region)], [_cropped(normal)])
            row[:] = np.nan if isinstance(found, str) else found
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(FEATURES, object)


class RepeatedForwardSelector(SelectorMixin, BaseEstimator):
    """Forward search until nothing improves, repeated on new folds; keeps the features chosen most often.

    Give `fit` the subjects as `groups`. `criterion_` is what the search maximised, and so flatters.
    """

    def __init__(
        self,
        classifier: Literal["linear", "tree"] = "linear",
        max_features: int = 6,
        folds: int = FOLDS,
        repeats: int = REPEATS,
        random_state: int | None = 0,
    ) -> None:
        self.classifier = classifier
        self.max_features = max_features
        self.folds = folds
        self.repeats = repeats
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        rows, _, target, groups = _grouped(self, X, y, groups)
        rows = (rows - rows.mean(axis=0)) / _spread(rows)
        # Among equals, which are many once the classes are apart, the one whose means differ most wins.
        apart = sum(rows[target == c].sum(axis=0) ** 2 / n for c, n in enumerate(np.bincount(target)))
        order = np.argsort(-np.round(apart, 8), kind="stable")
        rows, rng = np.ascontiguousarray(rows[:, order]), np.random.default_rng(self.random_state)
        most = min(self.max_features, len(order))
        paths, criteria = np.full((self.repeats, most), -1), np.zeros((self.repeats, most))
        kind = {"linear": LinearScorer, "tree": TreeScorer}[self.classifier]
        for path, criterion in zip(paths, criteria, strict=True):
            scorer, chosen = kind(rows, target, assign_folds(target, groups, self.folds, rng)), list[int]()
            while len(chosen) < most and criterion[-1] < 1:
                scores = scorer(chosen).round(9)
                scores[chosen] = -1
                if chosen and scores.max() <= criterion[-1]:
                    break
                criterion[len(chosen) :] = scores.max()
                chosen.append(int(scores.argmax()))
            path[: len(chosen)] = chosen
        size = enough_features(criteria)
        votes = np.bincount(paths[:, :size][paths[:, :size] >= 0])
        self.selected_ = order[np.argsort(-votes, kind="stable")[:size]]
        self.criterion_ = float(criteria[:, size - 1].mean())
        return self

    def _get_support_mask(self) -> Any:
        check_is_fitted(self)
        return np.isin(np.arange(vars(self)["n_features_in_"]), self.selected_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def enough_features(criteria: np.ndarray) -> int:
    """Finds the smallest size not below the best, by ANOVA with Bonferroni's comparisons.

    `criteria` is repeats by sizes.
    """
    (repeats, sizes), means = criteria.shape, criteria.mean(axis=0)
    margin = 0.0
    if repeats > 1 and sizes > 1:
        critical = special.stdtrit(sizes * (repeats - 1), 1 - SIGNIFICANCE / (sizes * (sizes - 1)))
        margin = critical * np.sqrt(2 * criteria.var(axis=0, ddof=1).mean() / repeats)
    return 1 + int(np.argmax(means >= means.max() - margin - 1e-12))


class _Classifier(ClassifierMixin, BaseEstimator):
    """Takes all classes as equally common. `arrays_` are all that a model keeps of it."""

    arrays_: dict[str, np.ndarray]
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = checked(self, X, dtype=float)
        return special.softmax(class_scores(rows, self.arrays_), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class RegularisedLDA(_Classifier):
    """Normal classes with one covariance, to which `ridge` times each feature's variance is added."""

    def __init__(self, ridge: float = RIDGE) -> None:
        self.ridge = ridge

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        rows, self.classes_, target, _ = labelled(self, X, y, dtype=float)
        centre, spread = rows.mean(axis=0), _spread(rows)
        rows = (rows - centre) / spread
        means = np.array([rows[target == each].mean(axis=0) for each in range(len(self.classes_))])
        residuals = rows - means[target]
        weights = np.linalg.solve(
            residuals.T @ residuals / len(rows) + self.ridge * np.eye(len(centre)), means.T
        ).T
        self.arrays_ = {
            "centre": centre,
            "weights": weights / spread,
            "offsets": -(weights * means).sum(axis=1) / 2,
        }
        return self


class PrunedTree(_Classifier):
    """A Gini tree, cut back to the smallest within a standard error of the least cross-validated cost."""

    def __init__(self, folds: int = FOLDS, random_state: int | None = 0) -> None:
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        rows, self.classes_, target, groups = _grouped(self, X, y, groups)
        # scikit-learn does not split values that are less than 1e-7 apart, whatever their unit.
        spread, counts = _spread(rows), np.bincount(target)
        rows = rows / spread
        path = self._tree(0).cost_complexity_pruning_path(rows, target).ccp_alphas.clip(0)
        strengths = np.unique(np.r_[np.sqrt(path[:-1] * path[1:]), 1])
        folds = assign_folds(target, groups, self.folds, np.random.default_rng(self.random_state))
        wrong = np.zeros((len(strengths), len(rows)))
        for rest, held in splits_of(folds):
            grown = self._tree(0).fit(rows[rest], target[rest])
            wrong[:, held] = pruned_predictions(grown, strengths, rows[held]) != target[held]
        weights = 1 / (len(counts) * counts[target])
        costs = wrong @ weights
        error = np.sqrt(max(costs.min() * (1 - costs.min()), 0) * (weights**2).sum())
        self.estimator_ = self._tree(strengths[costs <= costs.min() + error + 1e-12].max()).fit(rows, target)
        tree: Any = self.estimator_.tree_
        members = np.zeros((tree.node_count, len(counts)))
        np.add.at(members, (self.estimator_.apply(rows), target), 1)
        thresholds = tree.threshold * spread[tree.feature.clip(0)]
        self.arrays_ = {
            "splits": np.column_stack([tree.feature, thresholds, tree.children_left, tree.children_right]),
            # Each leaf gets one more case, shared among the classes, so that none is ruled out.
            "leaves": np.log(members / counts + 1 / len(rows)),
        }
        return self

    def _tree(self, strength: float) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(
            min_samples_leaf=LEAST_LEAF, class_weight="balanced", ccp_alpha=strength, random_state=0
        )


def pruned_predictions(grown: DecisionTreeClassifier, strengths: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Predicts as the tree would with each `ccp_alpha`, without growing it again; strengths by rows."""
    tree: Any = grown.tree_
    children = np.column_stack([tree.children_left, tree.children_right])
    inner, weights = np.flatnonzero(children[:, 0] >= 0), tree.weighted_n_node_samples
    costs = (tree.impurity * weights / weights[0])[:, None] + strengths
    cut = np.zeros(costs.shape, bool)
    for node in inner[::-1]:
        below = costs[children[node]].sum(axis=0)
        cut[node], costs[node] = costs[node] <= below, np.minimum(costs[node], below)
    called = np.asarray(grown.classes_)[tree.value[:, 0].argmax(axis=1)][:, None].repeat(
        len(strengths), axis=1
    )
    for node in inner:
        cut[children[node]] |= cut[node]
        called[children[node]] = np.where(cut[node], called[node], called[children[node]])
    return called[grown.apply(rows)].T


def _grouped(estimator: BaseEstimator, X: Any, y: Any, groups: Any) -> tuple[np.ndarray, ...]:
    found = labelled(estimator, X, y, groups, dtype=float)
    if len(np.unique(found[-1])) < 2:
        raise ValueError("Cross-validation needs at least two different groups.")
    return found


def _spread(rows: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)


def _cropped(mask: np.ndarray) -> RegionMask:
    rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() or [0] for axis in (1, 0))
    window = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return RegionMask(window, mask[window].astype(bool))
