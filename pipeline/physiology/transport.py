"""Diffuse reflectance of a layer on a half-space, from a table of Monte Carlo results.

With index and anisotropy fixed, three numbers decide it: the top layer's optical thickness for reduced
scattering and for absorption, and the ratio of absorption to reduced scattering below it.
`python -m bandloom.pipeline.physiology.monte_carlo` makes the table.
"""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

TABLE = Path(__file__).with_name("reflectance.npy")
# Each axis is even in log(value + offset), so that it reaches 0: its offset, largest value and length.
AXES = ((0.03, 16.0, 15), (0.03, 12.0, 28), (0.001, 60.0, 36))
# Splines refine the table once, so that linear interpolation is then enough.
REFINEMENT = 4


def axis_values() -> list[np.ndarray]:
    return [np.geomspace(offset, top + offset, length) - offset for offset, top, length in AXES]


def diffuse_reflectance(
    top_scattering: np.ndarray, top_absorption: np.ndarray, lower_ratio: np.ndarray
) -> np.ndarray:
    """Gives the share of a normal beam that comes back from inside. The arguments broadcast."""
    table, values = _log_table(), np.broadcast_arrays(top_scattering, top_absorption, lower_ratio)
    places = [
        np.log1p(value / offset) * float((length - 1) / np.log1p(top / offset))
        for value, (offset, top, _), length in zip(values, AXES, table.shape, strict=True)
    ]
    return np.exp(ndimage.map_coordinates(table, places, order=1, mode="nearest"))


@cache
def _log_table() -> np.ndarray:
    from scipy.interpolate import CubicSpline

    table = np.load(TABLE)
    for axis, length in enumerate(table.shape):
        finer = np.linspace(0, length - 1, (length - 1) * REFINEMENT + 1)
        table = CubicSpline(np.arange(length), table, axis)(finer)
    return np.ascontiguousarray(table, np.float32)
