"""What lies under the lens: its reflectance and its fluorophores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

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
    """Gives a fluorophore's excitation, with a peak of 1, and emission, with a sum of 1."""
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


def blend(maps: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """The sum of the maps in these amounts; one image for each row, if the amounts have rows."""
    image = amounts.astype(np.float32) @ maps.reshape(len(maps), -1)
    return np.maximum(image, 0, out=image).reshape(*amounts.shape[:-1], *maps.shape[1:])


@dataclass(frozen=True, eq=False)
class Scene:
    """Reflectance as a sum of a few images, each with its own spectrum, so that any band is cheap."""

    maps: np.ndarray
    """Components, rows, columns; float32."""
    spectra: np.ndarray
    """Components, by the wavelengths of `optics.GRID_NM`."""
    labels: np.ndarray
    """uint8: 1 healthy, 2 tumour, 0 unknown."""
    specular: np.ndarray
    """Mirrored lamp light, relative to a white target. It stays put while the subject moves."""
    make_emission: Callable[[], Emission] | None = None
    """Left out, the scene has a plain autofluorescence, as bright as it is at 500 nm."""

    @cached_property
    def glow(self) -> Emission:
        return self.make_emission() if self.make_emission else Emission.of(FAD=0.1 * self.reflectance(500))

    @property
    def shape(self) -> tuple[int, int]:
        return self.maps.shape[1], self.maps.shape[2]

    @property
    def glare(self) -> np.ndarray:
        """True wherever any mirrored light falls."""
        return self.specular > 0

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """Each pixel's diffuse reflectance, summed over wavelength with these weights."""
        return blend(self.maps, self.spectra @ weights)

    def reflectance(self, wavelength_nm: float) -> np.ndarray:
        """Diffuse reflectance through the filter's passband, without glare."""
        weights = passband(wavelength_nm)
        return self.weighted(weights / weights.sum())

    def subsampled(self, step: int) -> "Scene":
        return Scene(
            np.ascontiguousarray(self.maps[:, ::step, ::step]),
            self.spectra,
            self.labels[::step, ::step],
            self.specular[::step, ::step],
            lambda: Emission(self.glow.names, np.ascontiguousarray(self.glow.maps[:, ::step, ::step])),
        )
