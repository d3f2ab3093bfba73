"""Resamples a band onto the reference band's pixels."""

from collections.abc import Callable

import cv2
import numpy as np

from ..compute.buffers import kernel_input
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from ..compute.simd import prefetch
from .field import Field, dense, row_weights, widened

# Small pictures are sharp at the scale of a pixel, where bilinear weights blur; they are also cheap.
MOST_PIXELS_FOR_LANCZOS = 300_000

_VECTOR = 16
_ROWS_AHEAD = 4
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def warp(pixels: np.ndarray, transform: np.ndarray, out: np.ndarray, whole_size: int | None = None) -> None:
    """Warps a band into `out`, with NaN where a pixel has left the view or would draw on a NaN.

    For some rows of a band, `whole_size` is the number of pixels in all of it.
    """
    source = kernel_input(pixels)
    in_halves(lambda rows: _bilinear(source, transform, out, rows.start, rows.stop), len(out), out.size)
    if (whole_size or pixels.size) <= MOST_PIXELS_FOR_LANCZOS:
        size, border = pixels.shape[::-1], cv2.BORDER_REPLICATE
        _sharpen(
            pixels,
            out,
            lambda each, how: cv2.warpAffine(
                each, transform[:2], size, None, how | cv2.WARP_INVERSE_MAP, border
            ),
        )


def deform(
    pixels: np.ndarray, transform: np.ndarray, field: Field, out: np.ndarray, top: int, whole_size: int
) -> None:
    """Warps as `warp` does, with a field added, for a band's rows from `top`.

    Pixels left misaligned are NaN too.
    """
    source, lines = kernel_input(pixels), widened(transform, field, out.shape[1])
    own = range(top, top + len(out))
    (before, shares), limit = row_weights(own, field), np.float32(field.tolerance_px)

    def fill(rows: slice) -> None:
        _bilinear_field(source, lines, before[rows], shares[rows], limit, top, out[rows])

    in_halves(fill, len(out), out.size)
    if whole_size <= MOST_PIXELS_FOR_LANCZOS:
        xs, ys = dense(lines[:2], own, field)
        ys = ys - np.float32(top)
        _sharpen(pixels, out, lambda each, how: cv2.remap(each, xs, ys, how, None, cv2.BORDER_REPLICATE))


def _sharpen(pixels: np.ndarray, out: np.ndarray, resample: Callable[[np.ndarray, int], np.ndarray]) -> None:
    sharp = resample(pixels, cv2.INTER_LANCZOS4)
    # Held within the nearest pixels' range, so that it cannot ring beside glare.
    lowest = resample(cv2.erode(pixels, _NEIGHBOURS), cv2.INTER_NEAREST)
    highest = resample(cv2.dilate(pixels, _NEIGHBOURS), cv2.INTER_NEAREST)
    np.minimum(np.maximum(sharp, lowest, out=sharp), highest, out=sharp)
    np.copyto(out, sharp, where=(sharp == sharp) & (out == out))


@compiled(error_model="numpy")
def _bilinear_field(
    pixels: np.ndarray,
    lines: np.ndarray,
    before: np.ndarray,
    shares: np.ndarray,
    limit: np.float32,
    top: int,
    out: np.ndarray,
) -> None:
    """Warps rows by a field, with bilinear interpolation.

    It makes several passes over each row, so that all but the gathering is done in vectors.
    """
    rows, columns = pixels.shape
    source, places = pixels.reshape(-1), np.empty((3, columns), np.float32)
    xs, ys, starts = (
        np.empty(columns, np.float32),
        np.empty(columns, np.float32),
        np.empty(columns, np.uint32),
    )
    zero, half, last_x, last_y = np.float32(0), np.float32(0.5), np.float32(columns - 1), np.float32(rows - 1)
    one, below, offset = np.uint64(1), np.uint64(columns), np.float32(top)
    for row in range(len(out)):
        for plane in range(3):
            first, second, share = lines[plane, before[row]], lines[plane, before[row] + 1], shares[row]
            for k in range(columns):
                places[plane, k] = first[k] + share * (second[k] - first[k])
        for k in range(columns):
            x, y = places[0, k], places[1, k] - offset
            inner_x, inner_y = min(max(x, zero), last_x), min(max(y, zero), last_y)
            j, i = np.int32(min(inner_x, last_x - half)), np.int32(min(inner_y, last_y - half))
            is_known = (abs(x - inner_x) <= half) & (abs(y - inner_y) <= half) & (places[2, k] <= limit)
            starts[k] = i * np.int32(columns) + j
            xs[k] = inner_x - np.float32(j) if is_known else np.float32(np.nan)
            ys[k] = inner_y - np.float32(i)
        for k in range(columns):
            at = np.uint64(starts[k])
            upper = source[at] + xs[k] * (source[at + one] - source[at])
            lower = source[at + below] + xs[k] * (source[at + below + one] - source[at + below])
            out[row, k] = upper + ys[k] * (lower - upper)


@compiled(error_model="numpy")
def _bilinear(pixels: np.ndarray, transform: np.ndarray, out: np.ndarray, top_row: int, end_row: int) -> None:
    """Warps rows by an affine transform, with bilinear interpolation.

    Near the identity, long runs of a row read consecutive pixels, which is quicker than gathering.
    """
    rows, columns = out.shape
    source, target, one = pixels.reshape(-1), out.reshape(-1), np.uint64(1)
    creep_x, creep_y = transform[0, 0] - 1, transform[1, 0]
    step_x, step_y = np.float32(creep_x), np.float32(creep_y)
    for row in range(top_row, end_row):
        column = 0
        while column < columns:
            x = transform[0, 0] * column + transform[0, 1] * row + transform[0, 2]
            y = transform[1, 0] * column + transform[1, 1] * row + transform[1, 2]
            if not (-0.5 <= x <= columns - 0.5 and -0.5 <= y <= rows - 0.5):
                out[row, column] = np.nan
                column += 1
                continue
            # The outer half of an edge pixel is in view, and has that pixel's value.
            inner_x, inner_y = min(max(x, 0.0), columns - 1.0), min(max(y, 0.0), rows - 1.0)
            j, i = min(int(inner_x), columns - 2), min(int(inner_y), rows - 2)
            first_x, first_y = inner_x - j, inner_y - i
            run = 1
            if inner_x == x and inner_y == y:
                room = min(_room(first_x, creep_x), _room(first_y, creep_y))
                run = min(1 + int(room), columns - column, columns - 1 - j)
            # Whole vectors are quicker than a remainder; the next run overwrites the excess.
            whole = (run + _VECTOR - 1) // _VECTOR * _VECTOR if run > 1 else 1
            count = min(whole, columns - column, columns - 1 - j)
            upper, lower = np.uint64(i * columns + j), np.uint64((i + 1) * columns + j)
            first, start_x, start_y = (
                np.uint64(row * columns + column),
                np.float32(first_x),
                np.float32(first_y),
            )
            # A rotation takes each run from another row, which makes memory the limit.
            for ahead in range(j, j + count, _VECTOR):
                prefetch(pixels, i + _ROWS_AHEAD, ahead)
            for step in range(np.int32(count)):
                k, along = np.uint64(step), np.float32(np.int32(step))
                across, down = start_x + along * step_x, start_y + along * step_y
                top = source[upper + k] + across * (source[upper + k + one] - source[upper + k])
                bottom = source[lower + k] + across * (source[lower + k + one] - source[lower + k])
                target[first + k] = top + down * (bottom - top)
            column += run


@compiled(error_model="numpy")
def _room(fraction: float, creep: float) -> float:
    """For how many steps of `creep` a fraction stays within 0 to 1."""
    return (1 - fraction if creep >= 0 else fraction) / (abs(creep) + 1e-12)
