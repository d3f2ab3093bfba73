"""The mutual information of two pictures at one size, and the affine transform that makes the most of it."""

from functools import lru_cache

import numpy as np

from ...compute.kernels import compiled
from .picture import Picture, magnification

BINS = 16
MOST_SAMPLES = 30_000
BLOCKS = 8
"""Along each side. The pull of each block tells how certain a transform is."""


class Information:
    """The mutual information of two pictures at one size, as a function of a step.

    A step is six numbers, a 2x3 matrix from places within -1 to 1 to a shift in this size's pixels.
    """

    def __init__(self, fixed: Picture, moving: Picture, transform: np.ndarray, reduction: float) -> None:
        contrast, self._to_fixed = fixed.level(reduction)
        scale = 2 ** (round(6 * np.log2(reduction * magnification(transform))) / 6)
        self._moving, self._to_moving = moving.level(scale)
        self._start = self._to_moving @ transform @ np.linalg.inv(self._to_fixed)
        rows, columns = contrast.shape
        self._to_pixels = np.array([[columns - 1, 0, columns - 1], [0, rows - 1, rows - 1], [0, 0, 2]]) / 2
        places, blocks = _scattered(min(MOST_SAMPLES, 2 * contrast.size))
        values = _sample(contrast, places, self._to_pixels)[:, 0]
        known = np.isfinite(values)
        self._places, self._values, self._blocks = (
            each.compress(known, 0) for each in (places, values, blocks)
        )

    def transform(self, step: np.ndarray) -> np.ndarray:
        """Gives a step's transform from the fixed picture's pixels as given to the moving one's."""
        between = self._placing(step) @ np.linalg.inv(self._to_pixels)
        return np.linalg.inv(self._to_moving) @ between @ self._to_fixed

    def measure(self, step: np.ndarray, gradient: bool = True) -> tuple[float, np.ndarray, float]:
        """Measures the mutual information at a step, in nats.

        Also gives its gradient, as a row for each block, and the share of samples in both views.
        """
        seen = _sample(self._moving, self._places, self._placing(step))
        pulls = np.zeros((BLOCKS**2 if gradient else 0, 6))
        information, count = _information(self._values, seen, self._places, self._blocks, pulls)
        # The slopes are along the moving picture's axes, and steps along the fixed one's.
        pulls = (self._start[:2, :2].T @ pulls.reshape(-1, 2, 3)).reshape(-1, 6)
        return information, pulls, count / max(len(seen), 1)

    def maximise(self, basis: np.ndarray) -> np.ndarray:
        """The best step among the combinations of the rows of `basis`."""
        from scipy.optimize import minimize

        unit = 1 / (self.measure(np.zeros(6), False)[0] + 1e-4)

        def loss(amounts: np.ndarray) -> tuple[float, np.ndarray]:
            information, pulls, _ = self.measure(amounts @ basis)
            return -unit * information, -unit * basis @ pulls.sum(axis=0)

        options = {"maxfun": 30, "maxls": 5, "ftol": 1e-5, "gtol": 1e-3}
        bounds = [(-6, 6)] * len(basis)
        start = np.zeros(len(basis))
        return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x @ basis

    def standard_error(self, step: np.ndarray, basis: np.ndarray) -> float:
        """Estimates the standard error at the least certain corner, in the fixed picture's pixels as given.

        It is infinite if not at a peak.
        """
        slopes = [self.measure(step - 0.3 * each)[1] - self.measure(step + 0.3 * each)[1] for each in basis]
        by_block = np.einsum("ibk,jk->bij", slopes, basis) / 0.6
        by_block = (by_block + by_block.transpose(0, 2, 1)) / 2
        without = by_block.sum(axis=0) - by_block
        if np.linalg.eigvalsh(without).min() <= 0:
            return np.inf
        # A jackknife: how far the peak moves when each block is left out.
        pulls = self.measure(step)[1] @ basis.T
        moves = np.linalg.solve(without, pulls[..., None])[..., 0] @ basis
        shifts = moves.reshape(-1, 2, 3) @ np.array([[-1, 1, -1, 1], [-1, -1, 1, 1], [1, 1, 1, 1]])
        return float(np.sqrt((shifts**2).sum(axis=(0, 1)).max()) / self._to_fixed[0, 0])

    def prominence(self, step: np.ndarray) -> float:
        """By how many standard deviations the information exceeds that of matches which are surely wrong."""
        angles = np.arange(16) * 2.4
        radii = np.linspace(7, 14, 16)
        shifts = [
            np.array([0, 0, r * np.cos(a), 0, 0, r * np.sin(a)]) for r, a in zip(radii, angles, strict=True)
        ]
        null_samples = [self.measure(step + shift, False)[0] for shift in shifts]
        return float((self.measure(step, False)[0] - np.mean(null_samples)) / (np.std(null_samples) + 1e-4))

    def _placing(self, step: np.ndarray) -> np.ndarray:
        return self._start @ (self._to_pixels + np.vstack([step.reshape(2, 3), np.zeros(3)]))


@lru_cache(maxsize=8)
def _scattered(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Places, and the block of each."""
    # Off the grid, since interpolation smooths noise and would draw the transform to half pixels.
    places = np.random.default_rng(0).uniform(-1, 1, (count, 2))
    places = places[np.argsort(places[:, 1])]
    return places, ((places + 1) / 2 * BLOCKS).astype(np.int64) @ np.array([1, BLOCKS])


@compiled()
def _sample(picture: np.ndarray, places: np.ndarray, placing: np.ndarray) -> np.ndarray:
    """For each place, the bilinear value and its slopes along x and y; the value is NaN outside."""
    rows, columns = picture.shape
    out = np.empty((len(places), 3))
    for k in range(len(places)):
        x = placing[0, 0] * places[k, 0] + placing[0, 1] * places[k, 1] + placing[0, 2]
        y = placing[1, 0] * places[k, 0] + placing[1, 1] * places[k, 1] + placing[1, 2]
        if 0 <= x < columns - 1 and 0 <= y < rows - 1:
            i, j = np.uint32(y), np.uint32(x)
            upper, lower = picture[i, j + 1] - picture[i, j], picture[i + 1, j + 1] - picture[i + 1, j]
            top, bottom = picture[i, j] + (x - j) * upper, picture[i + 1, j] + (x - j) * lower
            out[k, 0] = top + (y - i) * (bottom - top)
            out[k, 1], out[k, 2] = upper + (y - i) * (lower - upper), bottom - top
        else:
            out[k, 0] = np.nan
    return out


@compiled()
def _information(
    fixed: np.ndarray, seen: np.ndarray, places: np.ndarray, blocks: np.ndarray, pulls: np.ndarray
) -> tuple[float, int]:
    """Computes the mutual information and its gradient, and counts the samples used.

    In the joint histogram, a quadratic spline spreads each moving value, so that it has a slope.
    """
    half = BINS / 2 - 1e-6
    joint, count = np.full((BINS, BINS + 3), 1e-3), 0
    for k in range(len(fixed)):
        if seen[k, 0] == seen[k, 0]:
            position = (seen[k, 0] + 1) * half
            i, j = np.uint32((fixed[k] + 1) * half), np.uint32(position)
            t = position - j
            joint[i, j] += 0.5 * (1 - t) ** 2
            joint[i, j + 1] += 0.5 + t * (1 - t)
            joint[i, j + 2] += 0.5 * t * t
            count += 1
    if count < BINS**2:
        return 0.0, count
    joint /= joint.sum()
    of_fixed, of_moving, logs = joint.sum(axis=1), joint.sum(axis=0), np.empty_like(joint)
    information = 0.0
    for a in range(BINS):
        for b in range(BINS + 3):
            logs[a, b] = np.log(joint[a, b] / (of_fixed[a] * of_moving[b]))
            information += joint[a, b] * logs[a, b]
    for k in range(len(fixed) if len(pulls) else 0):
        if seen[k, 0] == seen[k, 0]:
            position = (seen[k, 0] + 1) * half
            i, j = np.uint32((fixed[k] + 1) * half), np.uint32(position)
            t = position - j
            slope = ((t - 1) * logs[i, j] + (1 - 2 * t) * logs[i, j + 1] + t * logs[i, j + 2]) * half / count
            for axis in range(2):
                pull = slope * seen[k, 1 + axis]
                pulls[blocks[k], 3 * axis] += pull * places[k, 0]
                pulls[blocks[k], 3 * axis + 1] += pull * places[k, 1]
                pulls[blocks[k], 3 * axis + 2] += pull
    return information, count
