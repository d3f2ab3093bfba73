"""The affine step that most patches agree on, and how certain it is."""

import numpy as np

from ..compute.kernels import compiled
from .patches import B_X, B_Y, H_XX, H_XY, H_YY, MATCH, TRUE_XX

_REWEIGHTINGS = 2
# Far above any sum of patches' curvatures.
_BARRIER = 1e7


def solve_step(
    table: np.ndarray, places: np.ndarray, barred: np.ndarray, corners: np.ndarray
) -> tuple[np.ndarray, float]:
    """A 2x3 step in the coordinates of `places` (x, y, 1, within -1 to 1), and its standard error at the
    least certain of `corners`, from how the patches scatter about it. It is infinite along a lone edge.

    `barred` is 6x6: the projection onto steps that are not to be taken, or zeros.
    """
    # Where most patches show only noise, they must not set the scale for those that show the subject.
    matches = table[:, MATCH]
    voting = matches >= 0.6 * _quantile(matches[matches > 0], 0.95)
    stiffness = table[:, H_XX] + table[:, H_YY] + 1e-12
    # Capped, so that a few patches of high contrast cannot decide alone.
    weights = caps = 1 / (1 + stiffness / _quantile(stiffness[voting], 0.75))
    inverse, step, unmet = np.empty((6, 6)), np.empty(6), np.empty((len(table), 3))
    for remaining in range(_REWEIGHTINGS, -1, -1):
        _invert_curvature(table, H_XX, places, weights, barred, inverse)
        _step(table, places, weights, inverse, step, unmet)
        if remaining:
            misfits = unmet[:, 2] * caps / stiffness
            weights = caps / (1 + misfits / (6 * _quantile(misfits[voting], 0.5) + 1e-12))
    if not _invert_curvature(table, TRUE_XX, places, weights, barred, inverse):
        return step.reshape(2, 3), np.inf
    influence = (unmet[:, :2, None] * (places * weights[:, None])[:, None]).reshape(-1, 6) @ inverse
    covariance = influence.T @ influence
    both = covariance[:3, :3] + covariance[3:, 3:]
    return step.reshape(2, 3), float(np.sqrt((corners @ both * corners).sum(axis=1).max()))


def _quantile(values: np.ndarray, share: float) -> float:
    values.sort()
    return values[int(share * len(values))]


@compiled(error_model="numpy")
def _invert_curvature(
    table: np.ndarray, xx: int, places: np.ndarray, weights: np.ndarray, barred: np.ndarray, out: np.ndarray
) -> bool:
    """Sums the curvatures in columns `xx` onward into 6x6 and inverts it; False if not a minimum."""
    for i in range(6):
        for j in range(i + 1):
            column, first, second = xx + i // 3 + j // 3, i % 3, j % 3
            total = _BARRIER * barred[i, j] + (1e-9 if i == j else 0.0)
            for patch in range(len(table)):
                total += weights[patch] * table[patch, column] * places[patch, first] * places[patch, second]
            out[i, j] = out[j, i] = total
    # Gauss-Jordan in place: a call to LAPACK costs several times as much at this size.
    for k in range(6):
        pivot = out[k, k]
        if not pivot > 0:
            return False
        out[k, k] = 1.0
        for j in range(6):
            out[k, j] /= pivot
        for i in range(6):
            if i != k:
                factor, out[i, k] = out[i, k], 0.0
                for j in range(6):
                    out[i, j] -= factor * out[k, j]
    return True


@compiled()
def _step(
    table: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    inverse: np.ndarray,
    step: np.ndarray,
    unmet: np.ndarray,
) -> None:
    """Solves for the affine step, into `step`.

    Also fills `unmet` with the pull that the step leaves on each patch: x, y, and its square.
    """
    for i in range(6):
        step[i] = 0.0
    for j in range(6):
        pull = 0.0
        for patch in range(len(table)):
            pull += weights[patch] * table[patch, B_X + j // 3] * places[patch, j % 3]
        for i in range(6):
            step[i] += inverse[i, j] * pull
    for patch in range(len(table)):
        x = step[0] * places[patch, 0] + step[1] * places[patch, 1] + step[2]
        y = step[3] * places[patch, 0] + step[4] * places[patch, 1] + step[5]
        left_x = table[patch, B_X] - table[patch, H_XX] * x - table[patch, H_XY] * y
        left_y = table[patch, B_Y] - table[patch, H_XY] * x - table[patch, H_YY] * y
        unmet[patch, 0], unmet[patch, 1], unmet[patch, 2] = left_x, left_y, left_x * left_x + left_y * left_y
