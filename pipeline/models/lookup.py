"""Kernel sums of up to three features, interpolated from a table."""

from collections.abc import Callable

import numba
import numpy as np

from .inference import Arrays

STEPS = {1: 2048, 2: 256, 3: 64}
PROBES = 2000
CHUNK = 1024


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
        # A two-class SVM leaves its first class's score at zero.
        self._used = np.asarray(self._table.any(axis=1))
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
        axes = self._low, self._density, STEPS[len(features)]
        _interpolate(features, *axes, self._table, self._used, doubt, scores, doubtful)
        return scores, doubtful


@numba.njit(cache=True, nogil=True)
def _between(table: np.ndarray, plane: int, cell: np.uint64, share: np.float32) -> np.float32:
    first = table[plane, cell]
    return first + share * (table[plane, cell + np.uint64(1)] - first)


@numba.njit(cache=True, nogil=True)
def _interpolate(
    features: np.ndarray,
    low: np.ndarray,
    density: np.ndarray,
    steps: int,
    table: np.ndarray,
    used: np.ndarray,
    doubt: float,
    scores: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    """Each step is a loop of its own over a chunk of pixels, so that it vectorises."""
    f, count = np.float32, len(features)
    cells = np.empty(CHUNK, np.uint32)
    shares, leaders = np.empty((3, CHUNK), np.float32), np.empty((2, CHUNK), np.float32)
    row, sheet, top = np.uint64(steps), np.uint64(steps * steps), f(steps - 1)
    for start in range(0, features.shape[1], CHUNK):
        at, size = np.uint64(start), np.uint64(min(CHUNK, features.shape[1] - start))
        for i in range(size):
            cells[i], doubtful[at + i], leaders[0, i], leaders[1, i] = 0, False, f(-3e38), f(-3e38)
        for axis in range(count):
            origin, scale = f(low[axis]), f(density[axis])
            for i in range(size):
                place = (features[axis, at + i] - origin) * scale
                inside = (place >= f(0)) & (place < top)
                whole = np.floor(place if inside else f(0))
                cells[i] = np.int32(cells[i]) * np.int32(steps) + np.int32(whole)
                shares[axis, i] = place - whole
                doubtful[at + i] |= not inside
        for plane in range(len(table)):
            if not used[plane]:
                for i in range(size):
                    scores[plane, at + i] = 0
            elif count == 1:
                for i in range(size):
                    scores[plane, at + i] = _between(table, plane, np.uint64(cells[i]), shares[0, i])
            else:
                # Two features are a single sheet of the three's table.
                beyond = sheet if count == 3 else np.uint64(0)
                for i in range(size):
                    cell, a, b = np.uint64(cells[i]), shares[count - 1, i], shares[count - 2, i]
                    near, far = _between(table, plane, cell, a), _between(table, plane, cell + beyond, a)
                    near += b * (_between(table, plane, cell + row, a) - near)
                    far += b * (_between(table, plane, cell + beyond + row, a) - far)
                    scores[plane, at + i] = near + shares[0, i] * (far - near)
            for i in range(size):
                value, first, second = scores[plane, at + i], leaders[0, i], leaders[1, i]
                lesser = first if first < value else value
                leaders[0, i] = first if first > value else value
                leaders[1, i] = second if second > lesser else lesser
        for i in range(size):
            doubtful[at + i] |= leaders[0, i] - leaders[1, i] < f(doubt)
