"""PCA and ICA: how many components, and how to turn principal scores into them."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg  # noqa: F401 (loaded, so that its threads can be limited)
from threadpoolctl import threadpool_limits

from ...pipeline.classification.covariance import KEPT_AXES, Moments, PrincipalAxes
from ..estimators import DataError
from .infomax import infomax

VARIANCE = 0.98
MAX_COMPONENTS = 64
# Below this share of the first component's variance lies only float32's rounding.
RESOLUTION = 1e-7
BLOCK = 4096


def find_axes(
    values: np.ndarray,
    components: int | None,
    bands: np.ndarray | None = None,
    places: np.ndarray | None = None,
) -> PrincipalAxes:
    """Finds the principal axes of bands, pixels: all of them, or those at `places`."""
    moments = Moments(len(values))
    for first in range(0, values.shape[1] if places is None else len(places), BLOCK):
        part = slice(first, first + BLOCK)
        moments.add(finite(values[:, part] if places is None else values.T[places[part]].T))
    # SciPy's threads would fight NumPy's, which spin on after their products.
    with threadpool_limits(1):
        return moments.principal_axes(components or KEPT_AXES, bands)


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise DataError("The spectra hold NaN or infinite values: leave out those pixels or bands.")
    return values


def component_count(axes: PrincipalAxes, wanted: int | None) -> int:
    """Chooses the number of components.

    Unless a number is wanted, as many as hold 98 % of the variance, or all that were kept.
    """
    variances = np.array(axes.variances)
    rank = int((variances > max(variances[0] * RESOLUTION, 0)).sum())
    if not rank:
        raise DataError("Every pixel has the same spectrum, as one sample would: nothing can be unmixed.")
    if wanted is None:
        return min(int((variances.cumsum() <= VARIANCE * axes.total_variance).sum()) + 1, rank)
    if wanted > rank:
        raise DataError(
            f"The spectra vary in only {rank} independent ways: ask for at most {rank} components."
        )
    return wanted


def check_components(components: int | None) -> None:
    if components is not None and not 1 <= components <= MAX_COMPONENTS:
        raise DataError(f"The number of components must be from 1 to {MAX_COMPONENTS}, not {components}.")


@dataclass(frozen=True)
class Rotation:
    matrix: np.ndarray
    """Takes centred principal scores to components of unit variance."""
    spectra: np.ndarray
    converged: bool


def rotate(axes: PrincipalAxes, scores: np.ndarray, independent: bool, seed: int) -> Rotation:
    """Rotates centred scores (components, pixels): the strongest comes first, and long tails point up."""
    covariance = (scores @ scores.T).astype(float) / scores.shape[1]
    matrix, converged = np.diag(covariance.diagonal() ** -0.5), True
    if independent:
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        unmixing, converged = infomax(whitening.astype(np.float32) @ scores, seed)
        matrix = unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True) @ whitening
    sources = matrix.astype(np.float32) @ scores
    matrix[np.einsum("ij,ij,ij->i", sources, sources, sources) < 0] *= -1
    spectra = np.linalg.inv(matrix).T @ np.array(axes.axes[: len(scores)])
    order = np.argsort(-np.linalg.norm(spectra, axis=1), kind="stable")
    return Rotation(matrix[order], spectra[order], converged)
