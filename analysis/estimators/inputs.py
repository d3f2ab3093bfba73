"""Checks an estimator's input, as scikit-learn's conventions ask."""

from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import DataError


class Float32Transformer(TransformerMixin):
    """Gives float32 whatever it is given, as the live stages do."""

    def __sklearn_tags__(self) -> Any:
        tags: Any = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def checked(estimator: BaseEstimator, X: Any, reset: bool = False, **options: Any) -> np.ndarray:
    """Gives `X` as an array. `fit` gives `reset`; otherwise the estimator must be fitted to its like."""
    if not reset:
        check_is_fitted(estimator)
    return cast(np.ndarray, validate_data(estimator, X, reset=reset, **options))


def labelled(
    estimator: BaseEstimator, X: Any, y: Any, groups: Any = None, **options: Any
) -> tuple[np.ndarray, ...]:
    """Gives the rows, the classes, each row's position among those, and its group: its own, by default."""
    rows, labels = cast(tuple[np.ndarray, np.ndarray], validate_data(estimator, X, y, **options))
    check_classification_targets(labels)
    classes, target = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise DataError("There is only one class, and fitting needs two or more.")
    groups = np.arange(len(target)) if groups is None else np.asarray(groups)
    if groups.shape != target.shape:
        raise DataError("Give a group for each row.")
    return rows, classes, target, groups
