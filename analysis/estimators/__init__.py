"""The published methods' features, selectors and classifiers, as scikit-learn estimators."""

from ...protocols.errors import InputError


class DataError(InputError, ValueError):
    """Values that an estimator cannot take. scikit-learn's tools expect a `ValueError`."""
