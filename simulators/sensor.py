"""A CCD of the ICX285 class: from photo-electrons to counts."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .optics import GRID_NM

QUANTUM_EFFICIENCY = np.interp(
    GRID_NM,
    (350, 400, 450, 500, 550, 600, 650, 700, 750, 800, 850, 900, 950, 1000, 1100),
    (0.2, 0.52, 0.68, 0.68, 0.58, 0.48, 0.36, 0.28, 0.2, 0.14, 0.09, 0.05, 0.025, 0.01, 0.0),
)
FULL_WELL = 18_000
READ_NOISE = 6.0
# An uncooled sensor's, in electrons a ms, so that a missing dark rate shows.
_DARK_CURRENT = 0.05
_HOT_PIXEL_FRACTION = 2e-4
_NOISE_STARTS = 1 << 21
# Rows worked at once, so that the steps of a readout stay in the processor's cache.
_STRIP_PIXELS = 1 << 15


class Window(NamedTuple):
    """What is read out; the crop is in binned pixels."""

    binning: int
    x: int
    y: int
    width: int
    height: int

    def collect(self, charge: np.ndarray) -> np.ndarray:
        """Crops, and sums the charge of binned pixels."""
        step = self.binning
        part = charge[
            self.y * step : (self.y + self.height) * step, self.x * step : (self.x + self.width) * step
        ]
        if step == 1:
            return part
        return np.sum(
            [part[row::step, column::step] for row in range(step) for column in range(step)], axis=0
        )


class Ccd:
    """Its fixed patterns depend on its size alone, so references hold for every subject and seed."""

    def __init__(self, shape: tuple[int, int], bit_depth: int = 12, clip_fraction: float = 1.0) -> None:
        self.shape = shape
        self.whole = Window(1, 0, 0, shape[1], shape[0])
        self.saturation = round((2**bit_depth - 1) * clip_fraction)
        self.counts_per_electron = 2**bit_depth / FULL_WELL
        self.response, self._offset, self._dark_current = _fixed_patterns(shape)

    @property
    def dark_offset(self) -> np.ndarray:
        """In counts."""
        return self._offset * self.counts_per_electron

    @property
    def dark_rate(self) -> np.ndarray:
        """In counts a ms."""
        return self._dark_current * self.counts_per_electron

    def read_out(
        self,
        electrons: np.ndarray,
        exposure_ms: float,
        rng: np.random.Generator,
        window: Window | None = None,
    ) -> np.ndarray:
        window = window or self.whole
        light, dark, offset = map(window.collect, (electrons, self._dark_current, self._offset))
        if window.binning > 1:
            offset /= window.binning**2
        # Fresh Poisson draws would cost more than a real readout takes: shot noise is a normal, from a bank.
        noise = _noise_bank(electrons.size)[rng.integers(_NOISE_STARTS) :][: light.size].reshape(light.shape)
        counts = np.empty(light.shape, np.uint16)
        step = max(1, _STRIP_PIXELS // window.width)
        for top in range(0, window.height, step):
            rows = slice(top, top + step)
            charge = dark[rows] * float(exposure_ms)
            charge += light[rows]
            scatter = charge + READ_NOISE**2
            np.sqrt(scatter, out=scatter)
            scatter *= noise[rows]
            charge += scatter
            charge += offset[rows]
            charge *= self.counts_per_electron
            counts[rows] = np.rint(charge, out=charge).clip(0, self.saturation, out=charge)
        return counts


@lru_cache(maxsize=2)
def _fixed_patterns(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's relative response, its offset in electrons, and its dark current."""
    rng = np.random.default_rng(285)
    response = 1 + 0.01 * rng.standard_normal(shape, np.float32)
    offset = 440 + 7 * rng.standard_normal(shape, np.float32) + 6 * rng.standard_normal(shape[1], np.float32)
    dark_current = _DARK_CURRENT * np.exp(0.3 * rng.standard_normal(shape, np.float32))
    dark_current[rng.random(shape, np.float32) < _HOT_PIXEL_FRACTION] *= 40
    return response, offset, dark_current


@lru_cache(maxsize=2)
def _noise_bank(pixels: int) -> np.ndarray:
    return np.random.default_rng(286).standard_normal(pixels + _NOISE_STARTS, np.float32)
