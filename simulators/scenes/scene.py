"""What lies under the lens."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..optics.spectra import passband
from .fluorophores import Emission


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
    make_glow: Callable[[], Emission] | None = None
    """Left out, the scene has a plain autofluorescence, as bright as it is at 500 nm."""

    @cached_property
    def glow(self) -> Emission:
        return self.make_glow() if self.make_glow else Emission.of(FAD=0.1 * self.reflectance(500))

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
