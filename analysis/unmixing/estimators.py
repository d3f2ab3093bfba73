"""Unmixing as scikit-learn transformers, on one spectrum a row. `components_` holds the spectra."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from ..estimators import DataError
from ..estimators.inputs import Float32Transformer, checked
from . import linear, nonnegative
from .pixels import sample_places


class _Unmixer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    components_: np.ndarray

    def __init__(self, n_components: int | None = None, random_state: int = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _rows(self, rows: Any, reset: bool) -> np.ndarray:
        # NaNs show in the small products, which spares a pass over a large input.
        return checked(self, rows, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False)


class InfomaxICA(_Unmixer):
    """PCA, to 98 % of the variance unless a number of components is given, then Infomax."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        rows = self._rows(X, reset=True)
        linear.check_components(self.n_components)
        places = sample_places(len(rows), rows.shape[1], self.random_state)
        axes = linear.find_axes(rows.T, self.n_components, places=places)
        directions = np.array(axes.axes[: linear.component_count(axes, self.n_components)], rows.dtype)
        scores = linear.finite(directions @ rows.T)
        centre = scores.mean(axis=1, keepdims=True)
        scores -= centre
        rotation = linear.rotate(axes, scores, True, self.random_state)
        if not rotation.converged:
            warnings.warn("Infomax did not converge: ask for fewer components.", ConvergenceWarning, 2)
        self.components_ = rotation.spectra
        self.unmixing_ = rotation.matrix @ directions
        self.mean_ = axes.mean + (centre[:, 0] - directions @ axes.mean) @ directions
        return (rotation.matrix.astype(rows.dtype) @ scores).T

    def transform(self, X: Any) -> np.ndarray:
        rows = self._rows(X, reset=False)
        offset = (self.unmixing_ @ self.mean_).astype(rows.dtype)
        return linear.finite(rows @ self.unmixing_.T.astype(rows.dtype)) - offset

    def inverse_transform(self, X: Any) -> np.ndarray:
        return np.asarray(X) @ self.components_ + self.mean_


class _Amounts(Float32Transformer, _Unmixer):
    def transform(self, X: Any) -> np.ndarray:
        rows = self._rows(X, reset=False)
        products = linear.finite(self.components_.astype(rows.dtype) @ rows.T)
        return nonnegative.amounts(self.components_, products).T

    def inverse_transform(self, X: Any) -> np.ndarray:
        return np.asarray(X) @ self.components_


class SpectralNMF(_Amounts):
    """NMF that starts from spectra found in the data."""

    def fit(self, X: Any, y: Any = None) -> Self:
        linear.check_components(self.n_components)
        rows = self._rows(X, reset=True)
        sample = rows[sample_places(len(rows), rows.shape[1], self.random_state)]
        count = linear.component_count(linear.find_axes(sample.T, self.n_components), self.n_components)
        self.components_ = nonnegative.nmf_spectra(sample, count, self.random_state)
        return self


class KnownSpectra(_Amounts):
    """The non-negative amount of each of `spectra` (components, bands)."""

    def __init__(self, spectra: Any) -> None:
        self.spectra = spectra

    def fit(self, X: Any, y: Any = None) -> Self:
        spectra, bands = np.array(self.spectra, float, ndmin=2), self._rows(X, reset=True).shape[1]
        if spectra.shape[1] != bands:
            raise DataError(f"The known spectra have {spectra.shape[1]} bands, but the data has {bands}.")
        nonnegative.check_distinct(spectra)
        self.components_ = spectra
        return self
