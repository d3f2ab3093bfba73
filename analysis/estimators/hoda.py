"""Higher-order discriminant analysis: the Tucker factors whose cores have the greatest Fisher ratio."""

from typing import Any, Self

import numpy as np
import tensorly as tl
from sklearn.base import BaseEstimator, TransformerMixin
from tensorly.tenalg.core_tenalg import multi_mode_dot

from .inputs import checked, labelled

ITERATIONS, RATIO_STEPS = 12, 40
TOLERANCE = 1e-4
# Of the mean variance. Spectra that sum to one do not vary along one direction, where the ratio is 0 / 0.
RIDGE = 1e-6


class Hoda(TransformerMixin, BaseEstimator):
    """Takes samples of any order, such as (samples, 3, 3, bands), and gives each one's core as a row.

    Without `ranks`, each mode keeps the fewest that hold `energy`, lowered until they fit `max_features`.
    """

    def __init__(
        self, ranks: tuple[int, ...] | None = None, energy: float = 0.99, max_features: int = 24
    ) -> None:
        self.ranks = ranks
        self.energy = energy
        self.max_features = max_features

    def fit(self, X: Any, y: Any) -> Self:
        tensor, _, target, _ = labelled(self, X, y, allow_nd=True, dtype=np.float64)
        counts = np.bincount(target)
        modes = range(1, tensor.ndim)
        energies, axes = zip(*(np.linalg.eigh(_scatter(tensor, mode)) for mode in modes), strict=True)
        ranks = list(self.ranks or (_rank(each[::-1], self.energy) for each in energies))
        while not self.ranks and np.prod(ranks) > self.max_features:
            ranks[int(np.argmax(ranks))] -= 1
        factors = [each[:, ::-1][:, :rank] for each, rank in zip(axes, ranks, strict=True)]
        means = np.array([tensor[target == own].mean(axis=0) for own in range(len(counts))])
        within = tensor - means[target]
        between = np.einsum("c,c...->c...", np.sqrt(counts), means - tensor.mean(axis=0))
        ratio = 0.0
        for _ in range(ITERATIONS):
            before = ratio
            for skipped in reversed(range(len(factors))):
                apart, spread = (
                    _scatter(_cores(each, factors, skipped), skipped + 1) for each in (between, within)
                )
                factors[skipped], ratio = _trace_ratio(apart, spread, factors[skipped])
            if abs(ratio - before) <= TOLERANCE * ratio:
                break
        self.factors_, self.fisher_ratio_ = factors, ratio
        return self

    def transform(self, X: Any) -> np.ndarray:
        tensor = checked(self, X, allow_nd=True)
        return _cores(tensor, self.factors_).reshape(len(tensor), -1)


def _cores(tensor: np.ndarray, factors: list[np.ndarray], skipped: int | None = None) -> np.ndarray:
    modes = list(range(1, tensor.ndim))
    return np.asarray(multi_mode_dot(tensor, factors, modes, skip=skipped, transpose=True))


def _scatter(tensor: np.ndarray, mode: int) -> np.ndarray:
    unfolded = np.asarray(tl.unfold(tensor, mode))
    return unfolded @ unfolded.T


def _rank(energies: np.ndarray, share: float) -> int:
    return min(len(energies), 1 + int(np.searchsorted(np.cumsum(energies), share * energies.sum())))


def _trace_ratio(between: np.ndarray, within: np.ndarray, factor: np.ndarray) -> tuple[np.ndarray, float]:
    """Maximises the trace ratio by Newton's method.

    Each step's factor is the leading eigenvectors of a difference.
    """
    within = within + (RIDGE * np.trace(within) / len(within) + 1e-30) * np.eye(len(within))
    ratio = -1.0
    for _ in range(RATIO_STEPS):
        before, ratio = (
            ratio,
            float(np.trace(factor.T @ between @ factor) / np.trace(factor.T @ within @ factor)),
        )
        if ratio - before <= 1e-3 * TOLERANCE * ratio:
            break
        factor = np.linalg.eigh(between - ratio * within)[1][:, ::-1][:, : factor.shape[1]]
    return factor, ratio
