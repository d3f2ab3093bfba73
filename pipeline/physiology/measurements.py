"""Simulated measurements to fit on: tissue through imperfect instruments, and what is not plain tissue."""

from collections.abc import Sequence

import numpy as np

from .tissue import NM, Band, passbands

# Of one band's value, as a standard deviation.
NOISE = (0.002, 0.05)
# What a band's width may be where nobody has stated it.
UNKNOWN_WIDTH_NM = (5.0, 24.0)
WAVELENGTH_ERROR_NM = 0.5
# Smooth departures of real tissue from the model, in log reflectance: their reach in nm, and their size.
DISCREPANCIES = ((120.0, 0.01), (25.0, 0.002))
INSTRUMENTS = 64


def measure(
    spectra: np.ndarray,
    bands: Sequence[Band],
    random: np.random.Generator,
    noise: tuple[float, float] = NOISE,
) -> np.ndarray:
    """Gives noisy reflectance, as bands by sites. The sites are shared among many instruments."""
    seen = np.empty((len(bands), len(spectra)), np.float32)
    for first in range(INSTRUMENTS):
        width_nm, scale = np.exp(random.uniform(*np.log(UNKNOWN_WIDTH_NM))), random.uniform(0.85, 1.15)
        weights = passbands(bands, width_nm, scale, random.normal(0, WAVELENGTH_ERROR_NM))
        seen[:, first::INSTRUMENTS] = (spectra[first::INSTRUMENTS] @ weights).T
    nm, sites = np.array([np.mean(band.centres_nm) for band in bands]), len(spectra)
    for reach_nm, size in DISCREPANCIES:
        seen *= np.exp(size * random.exponential(1, sites) * _smooth_curves(nm, reach_nm, sites, random))
    level = np.exp(random.uniform(np.log(noise[0]), np.log(noise[1]), sites))
    # From even exposure of every band, through shot noise, to read noise.
    darkness = (seen.mean(0) / seen) ** (random.random(sites, np.float32) ** 2)
    averaged = np.array([[len(band.centres_nm) ** -0.5] for band in bands])
    seen *= 1 + level * averaged * darkness * random.standard_normal(seen.shape, np.float32)
    return seen


def foreign_spectra(tissue: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Gives as many spectra that must be refused: dyed tissue, glare, and coloured or grey materials."""
    sites = len(tissue)

    def even(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (sites, 1)).astype(np.float32)

    def peak() -> np.ndarray:
        return np.exp(-np.minimum(0.5 * ((NM - even(480, 850)) / even(15, 60)) ** 2, 30))

    dyed = tissue * np.exp(-even(0.2, 1.5) * peak()) + even(0, 0.03)
    glaring = tissue + even(0.27, 0.8)
    edge = np.tanh((NM - even(450, 750)) / even(15, 120))
    colour = even(0, 1) ** 2 * (even(-1, 1.5) * edge + even(-2, 2) * peak() + even(-1, 1) * peak())
    material = np.exp(colour - colour.max(1, keepdims=True)) * np.exp(even(-4, 0.1))
    return np.choose(random.choice(3, (sites, 1), p=(0.5, 0.25, 0.25)), (dyed, glaring, material))


def _smooth_curves(nm: np.ndarray, reach_nm: float, count: int, random: np.random.Generator) -> np.ndarray:
    knots = np.arange(NM[0] - reach_nm, NM[-1] + 2 * reach_nm, reach_nm)
    basis = np.exp(-(((nm[:, None] - knots) / reach_nm) ** 2)).round(6).astype(np.float32)
    return basis @ random.standard_normal((len(knots), count), np.float32)
