"""Many small RBF SVMs at once, one for each subset of bands, without a library's cost for each call."""

import numpy as np

from ...pipeline.compute.kernels import compiled

TOLERANCE = 1e-3
MAX_STEPS = 100_000
KERNEL_VALUES = 150_000


def decisions(
    bands: np.ndarray, signs: np.ndarray, subsets: np.ndarray, cost: float, gamma: float
) -> np.ndarray:
    """Fits an SVM on each subset, and gives the decision values as subsets by test rows.

    `bands` is float32 bands, rows: a training row for each sign, then the test rows.
    """
    trained, rows = len(signs), bands.shape[1]
    shared = np.bincount(subsets.ravel(), minlength=len(bands)) == len(subsets)
    base = np.zeros((rows, trained), np.float32)
    _add_exponents(bands, np.flatnonzero(shared), np.float32(gamma), base)
    result = np.empty((len(subsets), rows - trained), np.float32)
    block = max(KERNEL_VALUES // base.size, 1)
    for first in range(0, len(subsets), block):
        kernels = _exponents(bands, subsets[first : first + block], shared, np.float32(gamma), base)
        _solve_each(np.exp(kernels, out=kernels), signs, np.float32(cost), result[first : first + block])
    return result


@compiled(fastmath=True)
def _add_exponents(bands: np.ndarray, chosen: np.ndarray, gamma: np.float32, out: np.ndarray) -> None:
    for band in chosen:
        values = bands[band]
        for row in range(out.shape[0]):
            here, line = values[row], out[row]
            for other in range(len(line)):
                gap = here - values[other]
                # The floor keeps kernels clear of denormal numbers, which are slow.
                line[other] = max(line[other] - gamma * gap * gap, np.float32(-40))


@compiled()
def _exponents(
    bands: np.ndarray, subsets: np.ndarray, shared: np.ndarray, gamma: np.float32, base: np.ndarray
) -> np.ndarray:
    out = np.empty((len(subsets), base.shape[0], base.shape[1]), np.float32)
    for number in range(len(subsets)):
        target, source = out[number].reshape(-1), base.reshape(-1)
        for place in range(len(source)):
            target[place] = source[place]
        for place in range(subsets.shape[1]):
            if not shared[subsets[number, place]]:
                _add_exponents(bands, subsets[number, place : place + 1], gamma, out[number])
    return out


@compiled(fastmath=True, error_model="numpy")
def _solve_each(kernels: np.ndarray, signs: np.ndarray, cost: np.float32, out: np.ndarray) -> None:
    """Solves an SVM for each kernel, by sequential minimal optimisation.

    The pair is chosen by second order (Fan, Chen and Lin, 2005).
    """
    size = len(signs)
    zero, two, far = np.float32(0), np.float32(2), np.float32(1e30)
    upper = np.empty(size, np.float32)
    weights, errors, merit = np.empty_like(upper), np.empty_like(upper), np.empty_like(upper)
    for row in range(size):
        upper[row] = cost if signs[row] > 0 else zero
    for number in range(len(kernels)):
        kernel = kernels[number]
        for row in range(size):
            weights[row], errors[row] = zero, signs[row]
        highest = zero
        for _ in range(MAX_STEPS):
            for row in range(size):
                merit[row] = errors[row] if weights[row] < upper[row] else -far
            up = _argmax(merit)
            highest, violations = merit[up], 0
            for row in range(size):
                gap = highest - errors[row] if weights[row] > upper[row] - cost else zero
                gap = max(gap, zero)
                violations += gap >= np.float32(TOLERANCE)
                merit[row] = gap * gap / max(two - two * kernel[up, row], np.float32(1e-7))
            if not violations:
                break
            down = _argmax(merit)
            floor = upper[down] - cost
            step = (highest - errors[down]) / max(two - two * kernel[up, down], np.float32(1e-7))
            rise, fall = upper[up] - weights[up], weights[down] - floor
            step = min(step, rise, fall)
            weights[up] = upper[up] if step == rise else weights[up] + step
            weights[down] = floor if step == fall else weights[down] - step
            for row in range(size):
                errors[row] -= step * (kernel[up, row] - kernel[down, row])
        lowest = far
        for row in range(size):
            if weights[row] > upper[row] - cost:
                lowest = min(lowest, errors[row])
        for test in range(out.shape[1]):
            total = (highest + lowest) / two
            for row in range(size):
                total += weights[row] * kernel[size + test, row]
            out[number, test] = total


@compiled(inline="always")
def _argmax(values: np.ndarray) -> int:
    best, top = 0, values[0]
    for place in range(1, len(values)):
        if values[place] > top:
            best, top = place, values[place]
    return best
