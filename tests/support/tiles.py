"""A small cube that tiles to any size."""

import numpy as np
from scipy.ndimage import gaussian_filter

BANDS = 226
TILE = 128


def repeating_scene() -> tuple[np.ndarray, np.ndarray]:
    """Two textured materials in a pattern that repeats without seams."""
    random = np.random.default_rng(0)
    pattern, texture = (gaussian_filter(random.normal(size=(TILE, TILE)), s, mode="wrap") for s in (10, 2))
    labels = 1 + (pattern > 0).astype(np.uint8)
    along = np.linspace(0, 1, BANDS)[:, None, None]
    spectra = 1500 + 1000 * along - (labels == 2) * 400 * np.exp(-(((along - 0.4) / 0.1) ** 2))
    return (spectra * (1 + texture) + random.normal(0, 30, spectra.shape)).astype("<u2"), labels


def tiled(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.tile(plane, [-(-size // TILE) for size in shape])[: shape[0], : shape[1]]
