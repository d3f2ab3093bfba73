"""Kernel sums of up to three features, interpolated from a table."""

from collections.abc import Callable

import numpy as np

from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from .inference import Arrays

STEPS = {1: 2048, 2: 256, 3: 64}
PROBES = 2000
CHUNK = 1024


class LookupTable:
    """Interpolates a classifier's scores from a precomputed table.

    Pixels beyond the table, or so near a tie that its error could turn them, are scored exactly.
    """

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
        values = exact(nodes)
        # Each entry holds a value and the next, so that one fetch gets both.
        self._table = np.stack([values, np.roll(values, -1, axis=1)], axis=-1).view(np.uint64)[..., 0]
        # A two-class SVM leaves its first class's score at zero.
        self._used = np.asarray(values.any(axis=1))
        self._reserved: dict[int, np.ndarray] = {}
        rng = np.random.default_rng(0)
        probes = centres[rng.integers(len(centres), size=PROBES)] + rng.normal(0, 0.1, (PROBES, count))
        probes = np.ascontiguousarray(probes.T, np.float32)
        scores, beyond = self._interpolated(probes, 0.0)
        errors = np.ptp(scores - exact(probes), axis=0)[~beyond]
        self._doubt = float(errors.max(initial=0))

    def reserve(self, pixels: int) -> None:
        """Gets the memory for one map now: fresh pages can take longer than the scores that go into them."""
        self._reserved = {pixels: np.ones((len(self._table), pixels), np.float32)}

    def scores(self, features: np.ndarray) -> np.ndarray:
        scores, doubtful = self._interpolated(np.ascontiguousarray(features), self._doubt)
        where = np.flatnonzero(doubtful)
        scores[:, where] = self._exact(features.take(where, axis=1))
        return scores

    def _interpolated(self, features: np.ndarray, doubt: float) -> tuple[np.ndarray, np.ndarray]:
        count, pixels = features.shape
        scores, doubtful = self._reserved.pop(pixels, None), np.empty(pixels, bool)
        if scores is None:
            scores = np.empty((len(self._table), pixels), np.float32)
        inputs = features, self._low, self._density, STEPS[count], self._table, self._used, doubt
        in_halves(lambda part: _interpolate(*inputs, part.start, part.stop, scores, doubtful), pixels, pixels)
        return scores, doubtful


@compiled()
def _between(pair: np.uint64, share: np.float32) -> np.float32:
    first, second = np.uint32(pair).view(np.float32), np.uint32(pair >> np.uint64(32)).view(np.float32)
    return first + share * (second - first)


@compiled()
def _interpolate(
    features: np.ndarray,
    low: np.ndarray,
    density: np.ndarray,
    steps: int,
    table: np.ndarray,
    used: np.ndarray,
    doubt: float,
    begin: int,
    end: int,
    scores: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    """Each step is a loop of its own over a chunk of pixels, so that it vectorises."""
    f, count = np.float32, len(features)
    cells, pairs = np.empty(CHUNK, np.uint32), np.empty((4, CHUNK), np.uint64)
    shares, leaders = np.empty((3, CHUNK), np.float32), np.empty((2, CHUNK), np.float32)
    row, sheet, top = np.uint64(steps), np.uint64(steps * steps), f(steps - 1)
    for start in range(begin, end, CHUNK):
        at, size = np.uint64(start), np.uint64(min(CHUNK, end - start))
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
                    scores[plane, at + i] = _between(table[plane, cells[i]], shares[0, i])
            else:
                # Two features are a single sheet of the three's table.
                along, athwart = np.uint64(count - 1), np.uint64(count - 2)
                beyond = sheet if count == 3 else np.uint64(0)
                for i in range(size):
                    cell = np.uint64(cells[i])
                    pairs[0, i], pairs[1, i] = table[plane, cell], table[plane, cell + row]
                    pairs[2, i], pairs[3, i] = table[plane, cell + beyond], table[plane, cell + beyond + row]
                for i in range(size):
                    a, b = shares[along, i], shares[athwart, i]
                    near, far = _between(pairs[0, i], a), _between(pairs[2, i], a)
                    near += b * (_between(pairs[1, i], a) - near)
                    far += b * (_between(pairs[3, i], a) - far)
                    scores[plane, at + i] = near + shares[0, i] * (far - near)
            for i in range(size):
                value, first, second = scores[plane, at + i], leaders[0, i], leaders[1, i]
                lesser = first if first < value else value
                leaders[0, i] = first if first > value else value
                leaders[1, i] = second if second > lesser else lesser
        for i in range(size):
            doubtful[at + i] |= leaders[0, i] - leaders[1, i] < f(doubt)
