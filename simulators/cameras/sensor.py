"""CCDs and an EMCCD: from photo-electrons to counts."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ...protocols.data.cube import Dark
from ..optics.spectra import GRID_NM, glass, passband

_KNOTS_NM = (350, 400, 450, 500, 550, 600, 650, 700, 750, 800, 850, 900, 950, 1000, 1100)
QUANTUM_EFFICIENCY = np.interp(
    GRID_NM,
    _KNOTS_NM,
    (0.2, 0.52, 0.68, 0.68, 0.58, 0.48, 0.36, 0.28, 0.2, 0.14, 0.09, 0.05, 0.025, 0.01, 0.0),
)
_BACK_ILLUMINATED = np.interp(
    GRID_NM,
    _KNOTS_NM,
    (0.25, 0.53, 0.79, 0.93, 0.97, 0.96, 0.94, 0.9, 0.82, 0.72, 0.57, 0.41, 0.25, 0.11, 0.0),
)
# Red, green and blue dyes, each of which leaks the others' light, behind an infrared cut.
_DYES = (0.04 + 0.85 * np.stack([passband(620, 100), passband(535, 90), passband(455, 90)])) * glass(385, 700)
FULL_WELL = 18_000
READ_NOISE = 6.0
_DARK_DOUBLING_C = 6.5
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
        part = charge[self.y * step :, self.x * step :][: self.height * step, : self.width * step]
        if step == 1:
            return part
        return np.sum([part[row::step, column::step] for row, column in np.ndindex(step, step)], axis=0)


@dataclass(frozen=True, eq=False)
class Chip:
    """A kind of sensor. Charges are in electrons."""

    efficiency: np.ndarray
    """Quantum efficiency; a row for each of red, green and blue on a colour sensor."""
    full_scale: float = FULL_WELL
    read_noise: float = READ_NOISE
    offset: float = 440.0
    dark_current: float = 0.05
    """For each ms at 20 C. An uncooled sensor's, so that a missing dark rate shows."""
    clock_induced: float = 0.0
    """For each pixel and frame."""
    bayer: Literal["RGGB", "BGGR", "GRBG", "GBRG"] | None = None


ICX285 = Chip(QUANTUM_EFFICIENCY[None])
COLOUR_ICX285 = Chip(QUANTUM_EFFICIENCY * _DYES, bayer="RGGB")
ICX204 = Chip(QUANTUM_EFFICIENCY[None], full_scale=12_000, read_noise=12.0, offset=300.0)
EMCCD = Chip(
    _BACK_ILLUMINATED[None], 98_304, read_noise=45.0, offset=750.0, dark_current=0.015, clock_induced=0.005
)
EMCCD_CLIP_FRACTION = 0.87


class Electronics(NamedTuple):
    """What a camera's settings, and its faults, do to a readout."""

    em_gain: float = 1.0
    gain: float = 1.0
    black: float = 1.0
    """As a share of the usual offset."""
    shift: int = 0
    """Bits by which counts move up, or down to fit a byte."""
    temperature_c: float = 20.0
    droop: float = 0.0
    """The share of a full-scale signal that a non-linear amplifier loses."""


PLAIN = Electronics()


class Ccd:
    """A simulated CCD sensor.

    Its fixed patterns depend on its size alone, so references hold for every subject and seed.
    """

    def __init__(
        self, shape: tuple[int, int], bit_depth: int = 12, clip_fraction: float = 1.0, chip: Chip = ICX285
    ) -> None:
        self.shape, self.bit_depth, self.chip = shape, bit_depth, chip
        self.whole = Window(1, 0, 0, shape[1], shape[0])
        self.saturation = round((2**bit_depth - 1) * clip_fraction)
        self.counts_per_electron = 2**bit_depth / chip.full_scale
        self.response, offset, self._dark_pattern = _fixed_patterns(shape)
        self._offset = offset + chip.offset

    def dark(self, electronics: Electronics = PLAIN) -> Dark:
        """The mean of endless covered frames."""
        offset = self._offset + self.chip.clock_induced * electronics.em_gain
        rate = self._dark_pattern * (self._dark_current(electronics) * electronics.em_gain)
        return Dark(offset * self.counts_per_electron, rate * self.counts_per_electron)

    def read_out(
        self,
        electrons: np.ndarray,
        exposure_ms: float,
        rng: np.random.Generator,
        window: Window | None = None,
        electronics: Electronics = PLAIN,
    ) -> np.ndarray:
        window, chip, em_gain = window or self.whole, self.chip, electronics.em_gain
        light, dark, offset = map(window.collect, (electrons, self._dark_pattern, self._offset))
        if window.binning > 1:
            offset /= window.binning**2
        if electronics.black != 1:
            offset = offset + (electronics.black - 1) * chip.offset
        # Fresh Poisson draws would cost more than a real readout takes: shot noise is a normal, from a bank.
        noise = _noise_bank(electrons.size)[rng.integers(_NOISE_STARTS) :][: light.size].reshape(light.shape)
        counts = np.empty(light.shape, np.uint16)
        step = max(1, _STRIP_PIXELS // window.width)
        for top in range(0, window.height, step):
            rows = slice(top, top + step)
            charge = dark[rows] * float(exposure_ms * self._dark_current(electronics))
            charge += light[rows]
            if em_gain > 1:
                charge *= em_gain
                # The register's own randomness doubles the variance at high gain.
                scatter = charge * (2 * em_gain - 1) + chip.read_noise**2
            else:
                scatter = charge + chip.read_noise**2
            np.sqrt(scatter, out=scatter)
            scatter *= noise[rows]
            charge += scatter
            if chip.clock_induced:
                events = rng.poisson(chip.clock_induced * charge.size)
                charge.flat[rng.integers(0, charge.size, events)] += rng.exponential(em_gain, events)
            if electronics.droop:
                charge *= 1 - electronics.droop * np.minimum(charge / chip.full_scale, 1)
            if electronics.gain != 1:
                charge *= electronics.gain
            charge += offset[rows]
            charge *= self.counts_per_electron
            counts[rows] = np.rint(charge, out=charge).clip(0, self.saturation, out=charge)
        if electronics.shift < 0:
            return (counts >> -electronics.shift).astype(np.uint8)
        return counts << electronics.shift if electronics.shift else counts

    def _dark_current(self, electronics: Electronics) -> float:
        return self.chip.dark_current * 2 ** ((electronics.temperature_c - 20) / _DARK_DOUBLING_C)


@lru_cache(maxsize=2)
def _fixed_patterns(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's relative response, its offset from the mean in electrons, and relative dark current."""
    rng = np.random.default_rng(285)
    response = 1 + 0.01 * rng.standard_normal(shape, np.float32)
    offset = 7 * rng.standard_normal(shape, np.float32) + 6 * rng.standard_normal(shape[1], np.float32)
    dark_current = np.exp(0.3 * rng.standard_normal(shape, np.float32))
    dark_current[rng.random(shape, np.float32) < _HOT_PIXEL_FRACTION] *= 40
    return response, offset, dark_current


@lru_cache(maxsize=2)
def _noise_bank(pixels: int) -> np.ndarray:
    return np.random.default_rng(286).standard_normal(pixels + _NOISE_STARTS, np.float32)
