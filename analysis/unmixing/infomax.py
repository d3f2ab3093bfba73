"""Infomax ICA (Bell and Sejnowski, 1995): logistic units with a bias, fitted by preconditioned L-BFGS.

The preconditioner is the block-diagonal Hessian of Ablin, Cardoso and Gramfort (2018).
"""

from collections import deque

import numpy as np

MAX_STEPS = 512
TOLERANCE = 1e-4
ROUGH_PIXELS = 16_000
FINE_PIXELS = 250_000
LEAST_CURVATURE = 0.01
# Values worked on at a time, so that they stay in the processor's cache.
BLOCK_VALUES = 2**15


def infomax(white: np.ndarray, seed: int = 0) -> tuple[np.ndarray, bool]:
    """The unmixing matrix for whitened components, pixels; and whether it converged."""
    size, pixels = white.shape
    weights, converged = np.eye(size, size + 1) * 2, True
    rng = np.random.default_rng(seed)
    # Most steps are taken on a few pixels; all of them then refine the result.
    for count in sorted({min(pixels, ROUGH_PIXELS), min(pixels, FINE_PIXELS)}):
        chosen = white if count == pixels else white.take(rng.choice(pixels, count, replace=False), axis=1)
        weights, converged = _descend(np.ascontiguousarray(chosen, np.float32), weights)
    return weights[:, :-1], converged


def _descend(white: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, bool]:
    """The last column of `weights` is the bias. Steps in the others are relative to the matrix."""
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=10)
    loss, gradient, curvature = _evaluate(white, weights)
    for _ in range(MAX_STEPS):
        if np.abs(gradient).max() < TOLERANCE:
            return weights, True
        step = -_newton_step(gradient, curvature, history)
        for _ in range(10):
            trial = weights + np.c_[step[:, :-1] @ weights[:, :-1], step[:, -1]]
            outcome = _evaluate(white, trial)
            if outcome[0] < loss:
                if np.vdot(step, change := outcome[1] - gradient) > 0:
                    history.append((step, change))
                weights, (loss, gradient, curvature) = trial, outcome
                break
            step = step / 2
        else:
            if not history:
                # Float32 can resolve no further gain.
                return weights, bool(np.abs(gradient).max() < 30 * TOLERANCE)
            history.clear()
    return weights, False


def _evaluate(white: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The negative log-likelihood, its gradient and its curvature."""
    (size, pixels), single = white.shape, weights.astype(np.float32)
    loss, gradient, curvature = 0.0, np.zeros(weights.shape), np.zeros(weights.shape)
    block = BLOCK_VALUES // size
    for first in range(0, pixels, block):
        # The last row is the bias's input.
        sources = np.ones((size + 1, min(block, pixels - first)), np.float32)
        half = np.matmul(single[:, :-1], white[:, first : first + block], out=sources[:-1]) + single[:, -1:]
        half *= 0.5
        response = np.tanh(half)
        gradient += response @ sources.T
        curvature += (1 - response * response) @ np.square(sources, out=sources).T
        # log cosh u = |u| - log(1 + |tanh u|), which cannot overflow.
        loss += (np.abs(half) - np.log(np.abs(response) + 1)).sum(dtype=float)
    loss = 2 * loss / pixels - np.linalg.slogdet(weights[:, :-1])[1]
    return float(loss), gradient / pixels - np.eye(size, size + 1), curvature / (2 * pixels)


def _newton_step(
    gradient: np.ndarray, curvature: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    shares = []
    for step, change in reversed(history):
        shares.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - shares[-1] * change
    pairs, square = curvature[:, :-1], gradient[:, :-1]
    lowest = (pairs + pairs.T - np.sqrt((pairs - pairs.T) ** 2 + 4)) / 2
    lifted = pairs + np.maximum(LEAST_CURVATURE - lowest, 0)
    solved = (lifted.T * square - square.T) / (lifted * lifted.T - 1)
    np.fill_diagonal(solved, square.diagonal() / (pairs.diagonal() + 1))
    result = np.c_[solved, gradient[:, -1] / np.maximum(curvature[:, -1], LEAST_CURVATURE)]
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += step * (share - np.vdot(change, result) / np.vdot(step, change))
    return result
