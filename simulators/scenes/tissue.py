"""The reflectance of skin, from what is in it."""

from typing import NamedTuple

import numpy as np

# nm; molar extinction per cm of oxy- and deoxyhaemoglobin (compiled by S. Prahl from W. Gratzer and
# N. Kollias); absorption of water per cm (Hale and Querry, 1973).
_TABLE = np.array([
    (360, 94700, 135000, 0.0019), (380, 110000, 145000, 0.0011), (400, 266000, 223000, 0.00058),
    (414, 524000, 343000, 0.00047), (432, 214000, 552000, 0.00035), (450, 62800, 103000, 0.00028),
    (470, 33200, 16200, 0.00025), (490, 23700, 16700, 0.00025), (510, 20000, 25800, 0.00028),
    (520, 24200, 31600, 0.00031), (530, 40000, 39000, 0.00035), (542, 53300, 48100, 0.00041),
    (556, 34500, 54500, 0.00053), (560, 32600, 53800, 0.00059), (568, 40200, 46900, 0.00069),
    (576, 55500, 40100, 0.00085), (586, 26600, 32900, 0.0015), (596, 5680, 19800, 0.0021),
    (610, 1510, 9440, 0.0025), (630, 610, 5150, 0.0029), (660, 320, 3230, 0.0036),
    (690, 276, 2050, 0.0053), (730, 390, 1100, 0.018), (760, 586, 1550, 0.025),
    (800, 816, 762, 0.02), (850, 1060, 691, 0.043), (900, 1200, 762, 0.068),
    (940, 1210, 693, 0.27), (970, 1160, 429, 0.45), (1000, 1020, 207, 0.36),
])  # fmt: skip
_WHOLE_BLOOD = 0.00535
_EPIDERMIS_CM = 0.006
_SURFACE_REFLECTANCE = 0.035


class Tissue(NamedTuple):
    """Skin's composition. Each field has a value for each pixel."""

    blood: np.ndarray
    """Fraction of the dermis's volume."""
    oxygenation: np.ndarray
    melanin: np.ndarray
    """Fraction of the epidermis that melanosomes fill."""
    water: np.ndarray
    scattering: np.ndarray
    """Reduced scattering per cm at 500 nm."""
    scattering_power: np.ndarray

    def reflectance(self, nm: float) -> np.ndarray:
        """A diffusing dermis under an absorbing epidermis, after S. Jacques's rules of thumb."""
        oxy, deoxy, water = (
            float(np.exp(np.interp(nm, _TABLE[:, 0], np.log(_TABLE[:, column])))) for column in (1, 2, 3)
        )
        bloodless = 0.12 + 85.3 * float(np.exp(-(nm - 154) / 66.2))
        haemoglobin = _WHOLE_BLOOD * deoxy + _WHOLE_BLOOD * (oxy - deoxy) * self.oxygenation
        absorption = bloodless + self.blood * haemoglobin + self.water * water
        scattering = self.scattering * np.exp(self.scattering_power * float(np.log(500 / nm)))
        dermis = 7.8 / np.sqrt(3 + 3 * scattering / absorption)
        epidermis = self.melanin * (2 * _EPIDERMIS_CM * 6.6e11 * nm**-3.33)
        return _SURFACE_REFLECTANCE + (1 - _SURFACE_REFLECTANCE) * np.exp(-dermis - epidermis)
