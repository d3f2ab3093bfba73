"""scikit-learn's checks of an estimator's input, with the types that they give."""

from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data


def checked(estimator: BaseEstimator, X: Any, **options: Any) -> np.ndarray:
    return cast(np.ndarray, validate_data(estimator, X, **options))


def checked_pair(estimator: BaseEstimator, X: Any, y: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    return cast(tuple[np.ndarray, np.ndarray], validate_data(estimator, X, y, **options))
