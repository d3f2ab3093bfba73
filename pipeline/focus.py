"""Measures how sharp each band is, and finds those that are far softer than the rest."""

from collections.abc import Mapping

import numpy as np

SAMPLED_ROWS = 32
SAMPLED_PIXELS = 8000
# Second differences over these many pixels: of noise above all, of fine detail, and of coarse detail.
GAPS = NOISE_GAP, FINE_GAP, COARSE_GAP = 1, 3, 8
# Coarse detail must have this many times the noise's power, or the measure is noise too.
LEAST_DETAIL = 3.0
# In real scenes that are in focus, the softest band has over half the sharpness of the upper quartile.
SOFT_SHARE = 0.4


def sharpness(pixels: np.ndarray) -> float | None:
    """The power of fine detail over that of coarse, both less the noise's; None where it shows too little."""
    rows = pixels[:: max(1, len(pixels) // SAMPLED_ROWS)]
    end, step = rows.shape[1] - COARSE_GAP, 1 + rows.size // SAMPLED_PIXELS
    if end <= 4 * COARSE_GAP:
        return None

    def shifted(by: int) -> np.ndarray:
        return rows[:, COARSE_GAP + by : end + by : step]

    squares = np.array([(shifted(-gap) + shifted(gap) - 2.0 * shifted(0)).ravel() for gap in GAPS]) ** 2
    squares = np.sort(squares[:, np.isfinite(squares).all(axis=0)])
    if squares.shape[1] < SAMPLED_PIXELS / 8:
        return None
    # The largest are the rims of glare, which says nothing of the tissue.
    noise, fine, coarse = squares[:, : squares.shape[1] * 49 // 50].mean(axis=1).tolist()
    return max(0.0, (fine - noise) / (coarse - noise)) if coarse > LEAST_DETAIL * noise else None


def soft_bands(by_band: Mapping[int, float]) -> list[int]:
    least = SOFT_SHARE * np.quantile([*by_band.values()] or [0], 0.75)
    return [band for band, each in by_band.items() if each < least]
