"""Takes pixels from reflectance to the perceptron's outputs, a tile at a time so that all stays in cache."""

import numpy as np

from ..compute.buffers import kernel_input
from ..compute.kernels import compiled

Basis = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The centre of log reflectance, its principal axes, and two rows: the scales that whiten noisy components,
and the variances of quiet ones.
"""

TILE = 256
COMPONENTS, LEADING = 16, 7
INPUTS = 4 + COMPONENTS
DARKEST = np.float32(1e-3)
# Float32 cannot show a smaller residual, which is a difference of large sums.
LEAST_SQUARES = np.float32(1e-4)
_ZERO, _ONE, _LN_2 = np.float32(0), np.float32(1), np.float32(np.log(2))
_ROOT_HALF_BITS = np.float32(0.5**0.5).view(np.int32)
_LOG_SERIES = tuple(np.float32(2 / power) for power in (1, 3, 5, 7))


@compiled(error_model="numpy", inline="always")
def _log(value: np.float32) -> np.float32:
    """Gives the logarithm of a positive number. Unlike the C library's, loops over it are vectorised."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    square, (a, b, c, d) = ratio * ratio, _LOG_SERIES
    return np.float32(np.int32(exponent)) * _LN_2 + ratio * (a + square * (b + square * (c + square * d)))


@compiled()
def _product(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Multiplies a tile by weights that are `padded`. At these sizes BLAS takes nearly twice as long."""
    result = np.zeros((len(weights), TILE), np.float32)
    for row in range(0, len(weights), 4):
        sums = result[row : row + 4].reshape(4 * TILE)
        for column in range(0, weights.shape[1], 4):
            terms = values[column : column + 4].reshape(4 * TILE)
            a, b = _four(weights, row, column), _four(weights, row + 1, column)
            c, d = _four(weights, row + 2, column), _four(weights, row + 3, column)
            for at in range(TILE):
                pixel = terms[at], terms[TILE + at], terms[2 * TILE + at], terms[3 * TILE + at]
                sums[at] = _add_dot(sums[at], a, pixel)
                sums[TILE + at] = _add_dot(sums[TILE + at], b, pixel)
                sums[2 * TILE + at] = _add_dot(sums[2 * TILE + at], c, pixel)
                sums[3 * TILE + at] = _add_dot(sums[3 * TILE + at], d, pixel)
    return result


@compiled(inline="always")
def _four(weights: np.ndarray, row: int, column: int) -> tuple[float, ...]:
    return weights[row, column], weights[row, column + 1], weights[row, column + 2], weights[row, column + 3]


@compiled(inline="always")
def _add_dot(total: float, a: tuple[float, ...], b: tuple[float, ...]) -> float:
    return total + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


def padded(weights: np.ndarray) -> np.ndarray:
    """Adds zeros until rows and columns come in fours."""
    return np.ascontiguousarray(np.pad(weights, [(0, -size % 4) for size in weights.shape]), np.float32)


@compiled(error_model="numpy")
def _tile_features(
    reflectance: np.ndarray, start: int, count: int, centre: np.ndarray, axes: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    logs = np.zeros((axes.shape[1], TILE), np.float32)
    inputs, squares = np.empty((INPUTS, TILE), np.float32), np.zeros((3, TILE), np.float32)
    residual = squares[2]
    for band in range(len(centre)):
        values, row, mean = reflectance[band, start : start + count], logs[band], centre[band]
        for at in range(count):
            value = values[at]
            centred = _log(value if value > DARKEST else DARKEST) - mean + value * _ZERO
            row[at] = centred
            residual[at] += centred * centred
    components = _product(axes, logs)
    for each in range(COMPONENTS):
        values, row, scale = components[each], inputs[4 + each], spreads[0, each]
        for at in range(TILE):
            residual[at] -= values[at] * values[at]
            row[at] = values[at] * scale
    per_band = np.float32(1 / max(len(centre) - COMPONENTS, 1))
    for each in range(COMPONENTS):
        values, variance, total = components[each], spreads[1, each], squares[int(each >= LEADING)]
        for at in range(TILE):
            total[at] += values[at] * values[at] / (variance + abs(residual[at]) * per_band)
    inputs[0] = _ONE
    for each in range(3):
        total, row, shift = squares[each], inputs[1 + each], np.float32(2.5 if each == 2 else -0.5)
        for at in range(TILE):
            total[at] = LEAST_SQUARES if total[at] < LEAST_SQUARES else total[at]
            row[at] = np.float32(0.5) * _log(total[at]) + shift
    return inputs, squares


def features(reflectance: np.ndarray, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
    """Gives the perceptron's inputs: 1, the logs of three sums of squares, and whitened components.

    Also gives those sums: of the leading components and of the others, each against what tissue with this
    pixel's noise would show, and of what all leave, which gives that noise.
    They are NaN for a pixel that lacks a band.
    """
    reflectance, pixels = kernel_input(reflectance), reflectance.shape[1]
    tiles = [_tile_features(reflectance, at, min(TILE, pixels - at), *basis) for at in range(0, pixels, TILE)]
    inputs, squares = (np.hstack(parts)[:, :pixels] for parts in zip(*tiles, strict=True))
    return inputs, squares


@compiled(error_model="numpy")
def infer(
    reflectance: np.ndarray,
    first: int,
    stop: int,
    basis: Basis,
    layers: tuple[np.ndarray, ...],
    limits: np.ndarray,
    largest_log_sd: np.ndarray,
    maps: np.ndarray,
) -> None:
    """Fills `maps` with means, then log standard deviations; NaN where a pixel or a parameter is refused."""
    parameters = maps.shape[1]
    for start in range(first, stop, TILE):
        count = min(TILE, stop - start)
        values, squares = _tile_features(reflectance, start, count, *basis)
        for weights in layers[:-1]:
            values = _product(weights, values)
            flat = values.reshape(values.size)
            for at in range(len(flat)):
                flat[at] = flat[at] if flat[at] > _ZERO else _ZERO
            values[0] = _ONE
        outputs = _product(layers[-1], values)
        foreign = outputs[2 * parameters]
        for each in range(len(limits)):
            total, limit = squares[each], limits[each]
            for at in range(TILE):
                foreign[at] = foreign[at] if total[at] <= limit else _ONE
        for each in range(parameters):
            means, sds, largest = outputs[each], outputs[parameters + each], largest_log_sd[each]
            mean_map, sd_map = maps[0, each, start : start + count], maps[1, each, start : start + count]
            for at in range(count):
                blank = _ZERO if (foreign[at] < _ZERO) & (sds[at] <= largest) else np.float32(np.nan)
                mean_map[at], sd_map[at] = means[at] + blank, sds[at] + blank
