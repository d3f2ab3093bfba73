"""What lies under the lens."""

from dataclasses import dataclass

import numpy as np

from .optics import passband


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

    @property
    def shape(self) -> tuple[int, int]:
        return self.maps.shape[1], self.maps.shape[2]

    @property
    def glare(self) -> np.ndarray:
        """True wherever any mirrored light falls."""
        return self.specular > 0

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """Each pixel's diffuse reflectance, summed over wavelength with these weights."""
        mix = (self.spectra @ weights).astype(np.float32)
        image = (mix @ self.maps.reshape(len(mix), -1)).reshape(self.shape)
        return np.maximum(image, 0, out=image)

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
        )
