"""Undoes a sensor's layout, after dark and white: a colour mosaic, or a spectrograph's bent lines."""

import numpy as np

from ...protocols.data.image import Bayer, ImageDescription
from ...protocols.errors import InputError
from ..compute.kernels import compiled


def demosaic(
    mosaic: np.ndarray, pattern: Bayer, red: np.ndarray, green: np.ndarray, blue: np.ndarray
) -> None:
    """Fills the red, green and blue planes from a Bayer mosaic.

    Bilinear, so that no colour borrows from another and their ratios stay true. A NaN spreads.
    """
    _demosaic(mosaic, *divmod(pattern.index("R"), 2), red, green, blue)


class Straightener:
    """Resamples every column of a push-broom line onto the image's own wavelengths."""

    def __init__(self, image: ImageDescription, sensor_nm: np.ndarray) -> None:
        rows, columns = sensor_nm.shape
        steps = np.diff(sensor_nm, axis=0)
        if rows < 2 or not ((steps > 0).all() or (steps < 0).all()):
            raise InputError(
                f"The wavelength reference of '{image.name}' does not rise or fall steadily. "
                "Take another with `bandloom reference wavelength`."
            )
        wanted = np.array(image.wavelengths_nm or sensor_nm[:, columns // 2], float)
        # The outer half of an edge pixel has that pixel's value.
        padded = np.vstack([sensor_nm[0] - steps[0] / 2, sensor_nm, sensor_nm[-1] + steps[-1] / 2])
        order = slice(None, None, 1 if steps[0, 0] > 0 else -1)
        indices = np.r_[0, np.arange(rows), rows - 1][order]
        sources = np.stack([np.interp(wanted, nm[order], indices, np.nan, np.nan) for nm in padded.T], axis=1)
        self._rows = np.minimum(np.nan_to_num(sources), rows - 2).astype(np.uint16)
        self._shares = (sources - self._rows).astype(np.float32)

    def apply(self, line: np.ndarray, band_factors: np.ndarray, out: np.ndarray) -> None:
        """Resamples a line into `out`, with NaN where a wavelength misses the sensor."""
        _resample(line, self._rows, self._shares, band_factors, out)


def warm_up() -> None:
    pixels = np.ones((2, 2), np.float32)
    demosaic(pixels, "RGGB", *np.empty((3, 2, 2), np.float32))
    _resample(pixels, np.zeros((2, 2), np.uint16), pixels, pixels[0], np.empty_like(pixels))


@compiled()
def _resample(
    line: np.ndarray, rows: np.ndarray, shares: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for band in range(out.shape[0]):
        for x in range(out.shape[1]):
            row = rows[band, x]
            out[band, x] = (line[row, x] + shares[band, x] * (line[row + 1, x] - line[row, x])) * factors[
                band
            ]


@compiled()
def _demosaic(
    mosaic: np.ndarray, red_y: int, red_x: int, red: np.ndarray, green: np.ndarray, blue: np.ndarray
) -> None:
    rows, columns = mosaic.shape
    half, quarter = np.float32(0.5), np.float32(0.25)
    for y in range(rows):
        # Mirroring at the edges keeps the pattern.
        above, here, below = mosaic[abs(y - 1)], mosaic[y], mosaic[y + 1 if y + 1 < rows else y - 1]
        is_red_row = y % 2 == red_y
        own, other = (red[y], blue[y]) if is_red_row else (blue[y], red[y])
        own_x = red_x if is_red_row else 1 - red_x
        for x in range(columns):
            left, right = abs(x - 1), x + 1 if x + 1 < columns else x - 1
            across, down = here[left] + here[right], above[x] + below[x]
            if x % 2 == own_x:
                own[x], green[y, x] = here[x], (across + down) * quarter
                other[x] = (above[left] + above[right] + below[left] + below[right]) * quarter
            else:
                own[x], green[y, x], other[x] = across * half, here[x], down * half
