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


def infomax(white: np.ndarray, seed: int = 0) -> tuple[np.ndarray, bool]:
    """Finds the unmixing matrix for whitened components, pixels; and whether it converged."""
    size, pixels = white.shape
    weights, converged = np.eye(size, size + 1) * 2, True
    rng = np.random.default_rng(seed)
    # Most steps are taken on a few pixels; all of them then refine the result.
    for count in sorted({min(pixels, ROUGH_PIXELS), min(pixels, FINE_PIXELS)}):
        chosen = white if count == pixels else white.take(rng.choice(pixels, count, replace=False), axis=1)
        weights, converged = _descend(np.ascontiguousarray(chosen, np.float32), weights)
    return weights[:, :-1], converged


def _descend(white: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, bool]:
    """Minimises the negative log-likelihood, and gives the weights and whether they converged.

    The last column of `weights` is the bias. Steps in the others are relative to the matrix.
    """
    size, pixels = white.shape
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=10)
    loss, sources, response = _evaluate(white, weights)
    last: tuple[np.ndarray, np.ndarray] | None = None
    for _ in range(MAX_STEPS):
        gradient = np.c_[response @ sources.T, response.sum(axis=1)] / pixels - np.eye(size, size + 1)
        if np.abs(gradient).max() < TOLERANCE:
            return weights, True
        if last and np.vdot(last[0], gradient - last[1]) > 0:
            history.append((last[0], gradient - last[1]))
        slope = 1 - response * response
        curvature = np.c_[slope @ (sources * sources).T, slope.sum(axis=1)] / (2.0 * pixels)
        step = -_newton_step(gradient, curvature.astype(float), history)
        for _ in range(10):
            trial = weights + np.c_[step[:, :-1] @ weights[:, :-1], step[:, -1]]
            outcome = _evaluate(white, trial)
            if outcome[0] < loss:
                weights, (loss, sources, response), last = trial, outcome, (step, gradient)
                break
            step = step / 2
        else:
            if not history:
                # Float32 can resolve no further gain.
                return weights, bool(np.abs(gradient).max() < 30 * TOLERANCE)
            history.clear()
            last = None
    return weights, False


def _evaluate(white: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The negative log-likelihood, the sources, and the units' response to them."""
    single = weights.astype(np.float32)
    sources = single[:, :-1] @ white
    half = sources + single[:, -1:]
    half *= 0.5
    response = np.tanh(half)
    # log cosh u = |u| - log(1 + |tanh u|), which cannot overflow.
    work = np.abs(response)
    work += 1
    np.abs(half, out=half)
    half -= np.log(work, out=work)
    loss = 2 * half.sum(dtype=float) / white.shape[1] - np.linalg.slogdet(weights[:, :-1])[1]
    return float(loss), sources, response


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
