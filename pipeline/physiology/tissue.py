"""The tissues that the model knows, and what an instrument's bands see of them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .transport import diffuse_reflectance

NM, OXY, DEOXY, WATER, FAT = np.loadtxt(
    Path(__file__).with_name("absorption.csv"), np.float32, delimiter=",", unpack=True
)
# The centres of usable bands, whose passbands must lie mostly within the table.
SHORTEST_NM, LONGEST_NM = 460, 990
# Only the product of melanin and thickness can be told, so melanin is stated for this epidermis.
NOMINAL_EPIDERMIS_CM = 0.006


class Tissue(NamedTuple):
    """A bloodless epidermis on perfused tissue, and how it is seen. Each field is a column of sites."""

    sto2: np.ndarray
    blood: np.ndarray
    melanin: np.ndarray
    scattering: np.ndarray
    """Reduced, per cm at 500 nm."""
    water: np.ndarray
    fat: np.ndarray
    scattering_power: np.ndarray
    rayleigh_share: np.ndarray
    melanin_power: np.ndarray
    epidermis_cm: np.ndarray
    vessel_radius_cm: np.ndarray
    blood_gradient: np.ndarray
    """The log of how much more blood red light meets, which goes deeper, than green light does."""
    baseline: np.ndarray
    yellow: np.ndarray
    """Bilirubin and carotene, as their absorption per cm at 460 nm."""
    gain: np.ndarray
    surface: np.ndarray

    @classmethod
    def at(cls, quantiles: np.ndarray) -> "Tissue":
        """Gives the tissues at quantiles of the prior: a row for each site, a column for each field."""
        columns = iter(quantiles.astype(np.float32).T[..., None])

        def even(low: float, high: float, power: float = 1) -> np.ndarray:
            return low + (high - low) * next(columns) ** power

        def even_in_log(low: float, high: float) -> np.ndarray:
            return low * (high / low) ** next(columns)

        return cls(
            sto2=even(0, 1),
            blood=even_in_log(0.002, 0.2),
            melanin=even(0, 0.75, power=3),
            scattering=even_in_log(10, 75),
            water=even(0.2, 0.95),
            fat=even(0, 0.5, power=2),
            scattering_power=even(0.4, 2.0),
            rayleigh_share=even(0, 0.5, power=2),
            melanin_power=even(2.6, 4.6),
            epidermis_cm=even_in_log(0.002, 0.02),
            vessel_radius_cm=even(0.0001, 0.005, power=2),
            blood_gradient=even(-0.6, 0.9),
            baseline=even(0, 1.3),
            yellow=even(0, 4, power=3),
            gain=0.92 * np.exp(0.17 * ndtri(even(0.001, 0.97))),
            surface=even(0, 0.055, power=1.3),
        )

    def reflectance(self) -> np.ndarray:
        """Gives each site's spectrum at `NM`, as the instrument would measure it without noise."""
        relative = NM / 500
        mie = (1 - self.rayleigh_share) * relative**-self.scattering_power
        scattering = self.scattering * (mie + self.rayleigh_share * relative**-4)
        # S. Jacques's rules for bloodless skin and for melanosomes.
        baseline = self.baseline * (0.244 + 85.3 * np.exp((154 - NM) / 66.2))
        melanosomes = 679 * relative**-self.melanin_power
        # A vessel's edge shades its middle, which flattens blood's peaks.
        diameter = 2 * self.vessel_radius_cm
        blood = self.blood * -np.expm1(-diameter * (self.sto2 * OXY + (1 - self.sto2) * DEOXY)) / diameter
        rest = baseline + self.water * WATER + self.fat * FAT
        rest += self.yellow * np.exp(-0.5 * ((NM - 460) / 28) ** 2)
        depth_cm = (3 * (blood + rest) * (blood + rest + scattering)) ** -0.5
        absorption = rest + blood * np.exp(self.blood_gradient * (depth_cm / (depth_cm + 0.08) - 0.4) * 2)
        top = self.melanin * NOMINAL_EPIDERMIS_CM * melanosomes + self.epidermis_cm * baseline
        diffuse = diffuse_reflectance(scattering * self.epidermis_cm, top, absorption / scattering)
        return self.gain * (diffuse + self.surface)


@cache
def population(sites: int) -> tuple[Tissue, np.ndarray]:
    """Gives the same draw from the prior every time, with its spectra."""
    quantiles = np.random.default_rng(0).random((sites, len(Tissue._fields)))
    parts = np.array_split(quantiles, max(sites // 250, 1))
    return Tissue.at(quantiles), np.concatenate([Tissue.at(part).reflectance() for part in parts])


class Band(NamedTuple):
    """One band, or the mean of several close ones."""

    centres_nm: tuple[float, ...]
    width_nm: float | None = None
    """Full width at half maximum of each; None if unknown."""


def passbands(bands: Sequence[Band], unknown_nm: float, scale: float = 1, shift_nm: float = 0) -> np.ndarray:
    """Gives Gaussian weights over `NM`, a column for each band. A band with no width gets `unknown_nm`."""
    columns = []
    for centres_nm, width_nm in bands:
        sigma = max((width_nm or unknown_nm) * scale / 2.355, 1.0)
        weights = np.exp(-0.5 * ((NM[:, None] - np.array(centres_nm) - shift_nm) / sigma) ** 2)
        columns.append((weights / weights.sum(0)).mean(1))
    # Weights too small for a normal float32 would slow every product.
    return np.array(columns).round(9).astype(np.float32).T
