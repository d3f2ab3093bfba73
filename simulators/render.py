"""From lit scenes to the charge on a sensor."""

from collections.abc import Mapping

import cv2
import numpy as np

from .optics import Source
from .scene import Scene
from .sensor import QUANTUM_EFFICIENCY, Ccd

WHITE_REFLECTANCE = 0.99
STILL = np.eye(2, 3)

Light = Mapping[Source, np.ndarray]
"""For each source, the filter's transmission at each wavelength times the ms for which it shone."""


def detected(source: Source, passed: np.ndarray) -> np.ndarray:
    """Electrons at each wavelength that a perfect white gives the brightest pixel."""
    return source.photons * passed * QUANTUM_EFFICIENCY


def calibrated_reflectance(scene: Scene, source: Source, transmission: np.ndarray) -> np.ndarray:
    """What dividing by a white gives: the passband, weighted by the lamp and the sensor."""
    weights = detected(source, transmission)
    return scene.weighted(weights / weights.sum())


class Renderer:
    def __init__(self, sensor: Ccd) -> None:
        self._sensor = sensor
        self._flats: dict[Source, np.ndarray] = {}

    def electrons(self, target: Scene | float, light: Light, pose: np.ndarray = STILL) -> np.ndarray:
        """Each pixel's mean charge from a scene in a pose, or from a plain target of some reflectance."""
        images = [self._lit_by(source, passed, target, pose) for source, passed in light.items()]
        return sum(images[1:], images[0]) if images else np.zeros(self._sensor.shape, np.float32)

    def _lit_by(
        self, source: Source, passed: np.ndarray, target: Scene | float, pose: np.ndarray
    ) -> np.ndarray:
        if source not in self._flats:
            self._flats[source] = source.pool(self._sensor.shape) * self._sensor.response
        weights = detected(source, passed)
        if not isinstance(target, Scene):
            return self._flats[source] * float(target * weights.sum())
        image = target.weighted(weights)
        if not np.array_equal(pose, STILL):
            image = cv2.warpAffine(image, pose, target.shape[::-1], borderMode=cv2.BORDER_REFLECT)
        cv2.scaleAdd(target.specular, float(weights.sum()), image, dst=image)
        image *= self._flats[source]
        return image
