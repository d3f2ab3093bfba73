"""The compiled work on small square patches: cutting them out, and comparing them with earlier bands'."""

from typing import Any

import numpy as np

from ..compute.kernels import compiled
from ..compute.simd import masked_dot

SIDE = 16
AREA = SIDE * SIDE
PLANE = 3
"""A constant and two slopes come before the key bands in each regression."""

# The columns of a table of comparisons. Moving a patch by d changes its misfit by d'Hd - 2d'b.
# H is never negative, so it steers well. TRUE is the curvature without what noise adds, for the error.
COLUMNS = 9
B_X, B_Y, H_XX, H_XY, H_YY, TRUE_XX, TRUE_XY, TRUE_YY, MATCH = range(COLUMNS)

# No patch counts as fitting better than this, or a still, sharp glare spot would outvote the tissue.
MISFIT_FLOOR = 0.02
# Patches of noise match up to about this well, and pull at random.
CHANCE_MATCH = 0.45
# A key band that adds less than this share to the others adds only their misalignment.
NOVELTY_FLOOR = 1e-3
# Of squares summed over a patch, at a brightness of 1: what float32 rounding leaves of a flat one.
FLAT = 1e-9

_ZERO, _ONE, _HALF, _NAN = np.float32(0), np.float32(1), np.float32(0.5), np.float32(np.nan)
_dot = masked_dot(AREA)


@compiled()
def cut(pixels: np.ndarray, centres: np.ndarray, transform: np.ndarray, out: np.ndarray) -> None:
    """Samples the patch around each transformed centre into a row of `out`; NaN outside the picture."""
    for patch in range(len(centres)):
        left = centres[patch, 0] - (SIDE - 1) / 2
        for row in range(SIDE):
            top = centres[patch, 1] - (SIDE - 1) / 2 + row
            x = transform[0, 0] * left + transform[0, 1] * top + transform[0, 2]
            y = transform[1, 0] * left + transform[1, 1] * top + transform[1, 2]
            cut_row(pixels, x, y, transform[0, 0], transform[1, 0], out, patch, row)


@compiled(inline="always")
def cut_row(
    pixels: np.ndarray,
    left: float,
    top: float,
    run: float,
    rise: float,
    out: np.ndarray,
    patch: int,
    row: int,
) -> None:
    """Samples one row of a patch, from `left`, `top` in steps of `run`, `rise`."""
    last_x, last_y, one = np.float32(pixels.shape[1] - 1), np.float32(pixels.shape[0] - 1), np.uint32(1)
    x, y, step_x, step_y = np.float32(left), np.float32(top), np.float32(run), np.float32(rise)
    for column in range(SIDE):
        value = _NAN
        if (x >= 0) & (x < last_x) & (y >= 0) & (y < last_y):
            i, j = np.uint32(y), np.uint32(x)
            across, down = x - np.float32(j), y - np.float32(i)
            upper = pixels[i, j] + across * (pixels[i, j + one] - pixels[i, j])
            lower = pixels[i + one, j] + across * (pixels[i + one, j + one] - pixels[i + one, j])
            value = upper + down * (lower - upper)
        out[patch, row * SIDE + column] = value
        x += step_x
        y += step_y


@compiled()
def _remove(vector: np.ndarray, basis: np.ndarray, start: Any, stop: Any, mask: np.ndarray) -> None:
    """Takes out of `vector` what the orthonormal rows `basis[start:stop]` explain under the mask."""
    for row in range(start, stop):
        share = _dot(vector, basis[row], mask)
        for i in range(AREA):
            vector[i] -= share * basis[row, i]


@compiled()
def _slopes(patch: np.ndarray, along_x: np.ndarray, along_y: np.ndarray) -> None:
    for i in range(AREA - 2 * SIDE):
        along_x[i + SIDE] = _HALF * (patch[i + SIDE + 1] - patch[i + SIDE - 1])
        along_y[i + SIDE] = _HALF * (patch[i + 2 * SIDE] - patch[i])


@compiled(error_model="numpy")
def compare(patches: np.ndarray, keys: np.ndarray, work: np.ndarray, table: np.ndarray) -> None:
    """Regresses each patch on a plane and its `keys` (bands, patches, AREA), and fills its row of `table`.

    `table` comes zeroed, and `work` from `workspace`. Slopes are the fitted patch's, whose noise is
    independent of the band's. MATCH is the correlation of the two patches' slopes, NaN if they are hidden.
    """
    plane, interior = work[:PLANE], work[PLANE]
    known, mask, rest, fitted = work[4], work[5], work[6], work[7]
    own_x, own_y, fitted_x, fitted_y, basis = work[8], work[9], work[10], work[11], work[12:]
    # Not literals, for each of which numba would compile `_remove` again.
    start, after_plane = np.int64(0), np.int64(PLANE)
    for patch in range(len(patches)):
        for i in range(AREA):
            known[i] = _ONE if patches[patch, i] == patches[patch, i] else _ZERO
        for key in range(len(keys)):
            for i in range(AREA):
                known[i] = known[i] if keys[key, patch, i] == keys[key, patch, i] else _ZERO
        for i in range(AREA - 2 * SIDE):
            beside = known[i] * known[i + SIDE - 1] * known[i + SIDE + 1] * known[i + 2 * SIDE]
            mask[i + SIDE] = interior[i + SIDE] * known[i + SIDE] * beside
        if _dot(mask, mask, mask) < AREA / 4:
            table[patch, MATCH] = np.nan
            continue

        rank = start
        for term in range(PLANE + len(keys)):
            vector = basis[rank]
            source = plane[term] if term < PLANE else keys[term - PLANE, patch]
            for i in range(AREA):
                vector[i] = source[i] if known[i] > 0 else _ZERO
            _remove(vector, basis, start, min(rank, after_plane), mask)
            whole = _dot(vector, vector, mask)
            _remove(vector, basis, after_plane, rank, mask)
            novel = _dot(vector, vector, mask)
            if novel > NOVELTY_FLOOR * whole + FLAT:
                scale = _ONE / np.sqrt(novel)
                for i in range(AREA):
                    vector[i] *= scale
                rank += 1
        if rank == PLANE:  # A black ground speaks neither for a fit nor against it.
            table[patch, MATCH] = np.nan
            continue

        for i in range(AREA):
            rest[i] = patches[patch, i] if known[i] > 0 else _ZERO
        _remove(rest, basis, start, after_plane, mask)
        energy = _dot(rest, rest, mask)
        if energy < FLAT:
            continue
        _slopes(rest, own_x, own_y)
        for i in range(AREA):
            fitted[i] = rest[i]
        _remove(rest, basis, after_plane, rank, mask)
        for i in range(AREA):
            fitted[i] -= rest[i]
        _slopes(fitted, fitted_x, fitted_y)
        shared = _dot(own_x, fitted_x, mask) + _dot(own_y, fitted_y, mask)
        own = _dot(own_x, own_x, mask) + _dot(own_y, own_y, mask)
        predicted = _dot(fitted_x, fitted_x, mask) + _dot(fitted_y, fitted_y, mask)
        if predicted < FLAT:
            continue
        match = table[patch, MATCH] = shared / np.sqrt(own * predicted)

        _remove(fitted_x, basis, start, rank, mask)
        _remove(fitted_y, basis, start, rank, mask)
        xx, yy = _dot(fitted_x, fitted_x, mask), _dot(fitted_y, fitted_y, mask)
        # The keys' noise steepens the fitted slopes; uncorrected, every step would fall short.
        true_xx, true_yy = _dot(own_x, fitted_x, mask), _dot(own_y, fitted_y, mask)
        true_xy = _HALF * (_dot(own_x, fitted_y, mask) + _dot(own_y, fitted_x, mask))
        real = (true_xx + true_yy) / (xx + yy + FLAT)
        xy = _dot(fitted_x, fitted_y, mask)
        # A lone edge seems to shift when its profile changes with wavelength; corners and texture do not.
        roundness = 4 * max(xx * yy - xy * xy, 0) / (xx + yy + FLAT) ** 2
        weight = (roundness**2 + 0.004) / (_dot(rest, rest, mask) + MISFIT_FLOOR * energy)
        weight *= match**4 / (match**4 + CHANCE_MATCH**4)
        curvature = weight * max(real, 0.3)
        table[patch, B_X] = -weight * _dot(fitted_x, rest, mask)
        table[patch, B_Y] = -weight * _dot(fitted_y, rest, mask)
        table[patch, H_XX] = curvature * xx
        table[patch, H_XY] = curvature * xy
        table[patch, H_YY] = curvature * yy

        # What the keys could explain of the rest, were it shifted, flattens the minimum.
        _slopes(rest, own_x, own_y)
        for row in range(after_plane, rank):
            along_x, along_y = _dot(own_x, basis[row], mask), _dot(own_y, basis[row], mask)
            true_xx -= along_x * along_x
            true_xy -= along_x * along_y
            true_yy -= along_y * along_y
        table[patch, TRUE_XX] = weight * true_xx
        table[patch, TRUE_XY] = weight * true_xy
        table[patch, TRUE_YY] = weight * true_yy


def workspace(most_keys: int) -> np.ndarray:
    """Scratch rows for `compare`, the first four holding the plane's terms and the patch without its rim."""
    work = np.zeros((12 + PLANE + most_keys, SIDE, SIDE), np.float32)
    work[0] = 1
    work[1:PLANE] = np.mgrid[:SIDE, :SIDE]
    work[PLANE, 1:-1, 1:-1] = 1
    return work.reshape(-1, AREA)
