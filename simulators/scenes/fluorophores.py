"""What glows in tissue, and in which colours."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..optics.spectra import GRID_NM, passband

# Excitation peak and width, then emission peak and width, in nm. The widths are assumed.
_FLUOROPHORES = {
    "collagen": (330, 130, 400, 90),
    "elastin": (350, 110, 420, 80),
    "NADH": (345, 70, 460, 85),
    "keratin": (370, 90, 460, 130),
    "FAD": (450, 130, 525, 75),
    "porphyrin": (405, 70, 635, 20),
    "GFP": (488, 75, 508, 26),
    "slide": (380, 200, 500, 170),
}


@cache
def spectra(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Excitation, with a peak of 1, and emission, with a sum of 1."""
    absorbs_nm, absorbs_width, peak_nm, width = _FLUOROPHORES[name]
    emission = np.where(peak_nm > GRID_NM, passband(peak_nm, width / 1.25), passband(peak_nm, width * 1.2))
    if name == "porphyrin":
        emission += 0.3 * passband(700, 35)
    return passband(absorbs_nm, absorbs_width), emission / emission.sum()


def emitted(names: tuple[str, ...], incident: np.ndarray) -> np.ndarray:
    """Each fluorophore's photons at each wavelength, for a unit of it under this light."""
    return np.stack([(excitation @ incident) * emission for excitation, emission in map(spectra, names)])


@dataclass(frozen=True, eq=False)
class Emission:
    names: tuple[str, ...]
    maps: np.ndarray
    """Fluorophores, rows, columns: photons given off for each that arrives at the excitation peak."""

    @classmethod
    def of(cls, **maps: np.ndarray) -> "Emission":
        return cls(tuple(maps), np.stack(list(maps.values()), dtype=np.float32))
