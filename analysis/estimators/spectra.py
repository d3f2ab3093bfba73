"""Preprocessing and features of spectra. Both run the live stage's own sums."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from ...pipeline.classification.spectra import sums_of, to_features
from . import DataError
from .inputs import Float32Transformer, checked

FEATURE_TYPES = (
    "reflectance",
    "first difference",
    "second difference",
    "mean",
    "deviation",
    "sum",
    "Fourier",
)
# The sums cost the square of this for each spectrum.
BLOCK_ROWS = 4096


class CleanSpectra(Float32Transformer, BaseEstimator):
    """Along the last axis: divides by the total, takes a median of three, and leaves `dropped` out."""

    def __init__(self, median: bool = True, dropped: tuple[int, ...] = ()) -> None:
        self.median = median
        self.dropped = dropped

    def fit(self, X: Any, y: Any = None) -> Self:
        bands = checked(self, X, reset=True, allow_nd=True).shape[-1]
        self.band_weights_ = np.delete(np.eye(bands, dtype=np.float32), list(self.dropped), axis=0)
        return self

    def transform(self, X: Any) -> np.ndarray:
        values, weights = checked(self, X, allow_nd=True), self.band_weights_
        rows = _features(
            values.reshape(-1, values.shape[-1]), weights, np.zeros((len(weights), 2)), self.median
        )
        return rows.reshape(*values.shape[:-1], -1)


class SpectralFeatures(Float32Transformer, BaseEstimator):
    """Four features a band, 904 of 226. Mean, deviation and sum are taken before division by the total."""

    def fit(self, X: Any, y: Any = None) -> Self:
        bands = checked(self, X, reset=True).shape[1]
        if bands < 3:
            raise DataError(f"Spectral features need at least 3 bands, not {bands} feature(s).")
        plain = np.eye(bands)
        fourier = np.fft.rfft(plain, axis=0)
        parts = [plain, np.diff(plain, 1, 0), np.diff(plain, 2, 0), *np.zeros((3, 1, bands))]
        parts.append(np.vstack([fourier.real, fourier.imag[1 : (bands + 1) // 2]]))
        self.band_weights_ = np.vstack(parts).astype(np.float32)
        self.types_ = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        self.moment_weights_ = np.zeros((4 * bands, 2), np.float32)
        self.moment_weights_[3 * bands - 3 : 3 * bands] = (1 / bands, 0), (0, 1), (1, 0)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return _features(checked(self, X), self.band_weights_, self.moment_weights_, False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        numbers = np.arange(len(self.types_)) - np.searchsorted(self.types_, self.types_)
        return np.array(
            [f"{FEATURE_TYPES[kind]} {n}" for kind, n in zip(self.types_, numbers, strict=True)], object
        )


def _features(spectra: np.ndarray, weights: np.ndarray, moments: np.ndarray, median: bool) -> np.ndarray:
    blocks = (spectra[start : start + BLOCK_ROWS] for start in range(0, len(spectra), BLOCK_ROWS))
    return np.vstack(
        [to_features(sums_of(each, weights, median), moments, spectra.shape[1]).T for each in blocks]
    )
