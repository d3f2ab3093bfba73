"""Hides glare from the measurement: it stays put while the subject moves, and its rim is sharp."""

import numpy as np

from ..compute.kernels import compiled

# Spots are sought on every few pixels, so that no side has more than this many.
SEARCH_SIDE = 200
# Unmarked glare is a plateau this much brighter than nine tenths of the frame...
LEAST_CONTRAST = 1.3
# ...and level with the brightest pixel, to within this share of its height above them.
PLATEAU = 0.15
# In radii of the clipped core: where a Gaussian spot, clipped at a quarter of its height, sinks into noise.
HALO = 2.2
# As a share of the frame's side. A clipped area that is wider than this is a bright part of the subject.
WIDEST_SPOT = 0.2


def hide_glare(pixels: np.ndarray) -> None:
    """Writes NaN over clipped spots and their halos. A spot is NaN already, or a plateau at the top."""
    stride = 1 + max(pixels.shape) // SEARCH_SIDE
    sample = np.ascontiguousarray(pixels[::stride, ::stride])
    clipped = ~(sample < _clipping_level(sample))
    _paint_halos(clipped, stride, WIDEST_SPOT * min(pixels.shape), pixels)


def _clipping_level(pixels: np.ndarray) -> float:
    few = np.sort(pixels[:: 1 + len(pixels) // 32, :: 1 + pixels.shape[1] // 32], axis=None)
    bright, top = few[int(0.9 * np.count_nonzero(few == few))], np.fmax.reduce(pixels, axis=None)
    return top - PLATEAU * (top - bright) if top > LEAST_CONTRAST * abs(bright) else np.inf


@compiled(error_model="numpy")
def _paint_halos(clipped: np.ndarray, stride: int, widest: float, pixels: np.ndarray) -> None:
    """Hides the halos around clipped spots.

    Each run of a row, with the column's run through its middle, spans an ellipse.
    """
    rows, columns = clipped.shape
    for row in range(rows):
        right = 0
        while right < columns:
            left = right
            while right < columns and clipped[row, right]:
                right += 1
            if right == left:
                right += 1
                continue
            middle, top, bottom = (left + right) // 2, row, row
            while top > 0 and clipped[top - 1, middle]:
                top -= 1
            while bottom < rows and clipped[bottom, middle]:
                bottom += 1
            across, down = right - left, bottom - top
            width = min(across, down) * stride
            # A lone sample is a faulty cell or a speck, without a halo to speak of.
            if across * down == 1 or width > widest or row != (top + bottom) // 2:
                continue
            margin = (HALO - 1) * width / 2 + 0.5
            x, reach_x = (left + right - 1) * stride / 2, across * stride / 2 + margin
            y, reach_y = (top + bottom - 1) * stride / 2, down * stride / 2 + margin
            for i in range(max(0, int(y - reach_y + 1)), min(pixels.shape[0], int(y + reach_y + 1))):
                half = reach_x * np.sqrt(abs(1 - ((i - y) / reach_y) ** 2))
                for j in range(max(0, int(x - half + 1)), min(pixels.shape[1], int(x + half + 1))):
                    pixels[i, j] = np.nan
