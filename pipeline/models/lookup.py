"""Kernel sums of up to three features, interpolated from a table."""

from collections.abc import Callable

import numba
import numpy as np

from .inference import Arrays

STEPS = {1: 2048, 2: 256, 3: 64}
PROBES = 2000


class LookupTable:
    """Pixels beyond the table, or so near a tie that its error could turn them, are scored exactly."""

    @staticmethod
    def pays(arrays: Arrays, pixels: int) -> bool:
        features = arrays["centres"].shape[1]
        return features in STEPS and pixels >= 2 * STEPS[features] ** features

    def __init__(self, arrays: Arrays, exact: Callable[[np.ndarray], np.ndarray]) -> None:
        self._exact, centres = exact, arrays["centres"]
        count = centres.shape[1]
        margin = 0.25 * np.ptp(centres, axis=0) + 0.5
        self._low, high = centres.min(axis=0) - margin, centres.max(axis=0) + margin
        self._density = (STEPS[count] - 1) / (high - self._low)
        axes = np.linspace(self._low, high, STEPS[count], dtype=np.float32).T
        nodes = np.reshape(np.meshgrid(*axes, indexing="ij"), (count, -1))
        self._table = np.ascontiguousarray(exact(nodes))
        rng = np.random.default_rng(0)
        probes = centres[rng.integers(len(centres), size=PROBES)] + rng.normal(0, 0.1, (PROBES, count))
        probes = np.ascontiguousarray(probes.T, np.float32)
        scores, beyond = self._interpolated(probes, 0.0)
        errors = np.ptp(scores - exact(probes), axis=0)[~beyond]
        self._doubt = float(errors.max(initial=0))

    def scores(self, features: np.ndarray) -> np.ndarray:
        scores, doubtful = self._interpolated(np.ascontiguousarray(features), self._doubt)
        where = np.flatnonzero(doubtful)
        scores[:, where] = self._exact(features.take(where, axis=1))
        return scores

    def _interpolated(self, features: np.ndarray, doubt: float) -> tuple[np.ndarray, np.ndarray]:
        scores = np.empty((len(self._table), features.shape[1]), np.float32)
        doubtful = np.empty(features.shape[1], bool)
        steps = STEPS[len(features)]
        _interpolate(features, self._low, self._density, steps, self._table, doubt, scores, doubtful)
        return scores, doubtful


@numba.njit(cache=True, nogil=True, inline="always")
def _locate(value: float, low: float, density: float, steps: int) -> tuple[int, np.float32, bool]:
    place = (value - low) * density
    inside = 0 <= place < steps - 1
    cell = int(place) if inside else 0
    return cell, np.float32(place) - np.float32(cell), inside


@numba.njit(cache=True, nogil=True, inline="always")
def _between(table: np.ndarray, plane: int, cell: int, share: np.float32) -> np.float32:
    first = table[plane, np.uint64(cell)]
    return first + share * (table[plane, np.uint64(cell + 1)] - first)


@numba.njit(cache=True, nogil=True)
def _interpolate(
    features: np.ndarray,
    low: np.ndarray,
    density: np.ndarray,
    steps: int,
    table: np.ndarray,
    doubt: float,
    scores: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    last = len(features) - 1
    for i in range(features.shape[1]):
        cell, a, inside = _locate(features[last, i], low[last], density[last], steps)
        b = c = np.float32(0)
        if last >= 1:
            row, b, within = _locate(features[last - 1, i], low[last - 1], density[last - 1], steps)
            cell, inside = cell + row * steps, inside and within
        if last >= 2:
            sheet, c, within = _locate(features[0, i], low[0], density[0], steps)
            cell, inside = cell + sheet * steps * steps, inside and within
        first = second = np.float32(-3e38)
        for plane in range(len(table)):
            value = _between(table, plane, cell, a)
            if last >= 1:
                value += b * (_between(table, plane, cell + steps, a) - value)
            if last >= 2:
                far = _between(table, plane, cell + steps * steps, a)
                far += b * (_between(table, plane, cell + steps * steps + steps, a) - far)
                value += c * (far - value)
            scores[plane, i] = value
            first, second = max(first, value), max(second, min(first, value))
        doubtful[i] = not inside or first - second < doubt
