"""From lit scenes to the charge on a sensor that sees the whole field."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from ..cameras.sensor import Ccd
from ..scenes.deformation import resting_places
from ..scenes.scene import Scene, blend, emitted
from .spectra import Beam, LightSource

WHITE_REFLECTANCE = 0.99
STILL = np.eye(2, 3)


def chain(first: np.ndarray, then: np.ndarray) -> np.ndarray:
    """One 2x3 matrix that does what two do in turn."""
    return then @ np.vstack([first, [0, 0, 1]])


class Renderer:
    """Renders scenes as one sensor sees them. `placement` takes the scene's x, y to the sensor's."""

    def __init__(self, sensor: Ccd, placement: np.ndarray = STILL) -> None:
        self.sensor, self.placement = sensor, placement
        self._flats: dict[LightSource, np.ndarray] = {}
        self._speculars = WeakKeyDictionary[Scene, np.ndarray]()

    def electrons(
        self,
        target: Scene | float,
        beams: Sequence[Beam],
        pose: np.ndarray = STILL,
        shifts: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each pixel's mean charge from a scene in a pose, or from a plain target of some reflectance.

        `shifts` are those of a `Deformation`.
        """
        images = [self._lit_by(beam, target, pose, shifts) for beam in beams]
        return sum(images[1:], images[0]) if images else np.zeros(self.sensor.shape, np.float32)

    def reflectance(self, scene: Scene, beam: Beam) -> np.ndarray:
        """Gives what dividing by a white would: the passband, weighted by the lamp and the sensor."""
        weights = (beam.incident * beam.optic.after * self.sensor.chip.efficiency).sum(axis=0)
        return self.placed(scene.weighted(weights / weights.sum()))

    def placed(self, image: np.ndarray) -> np.ndarray:
        """An image of the scene, as this sensor sees it at rest. Integers are labels, and never blend."""
        flags = cv2.INTER_LINEAR if image.dtype.kind == "f" else cv2.INTER_NEAREST
        return _warp(image, self.placement, self.sensor.shape, flags)

    def specular(self, scene: Scene) -> np.ndarray:
        if scene not in self._speculars:
            self._speculars[scene] = self.placed(scene.specular)
        return self._speculars[scene]

    def _lit_by(
        self, beam: Beam, target: Scene | float, pose: np.ndarray, shifts: np.ndarray | None
    ) -> np.ndarray:
        sensor = self.sensor
        if beam.source not in self._flats:
            self._flats[beam.source] = beam.source.pool(sensor.shape) * sensor.response
        seen = beam.optic.after * sensor.chip.efficiency
        weights = seen * beam.incident
        white = weights.sum(axis=1)
        if not isinstance(target, Scene):
            plain = self._mosaic(lambda colour, *_: np.float32(target * white[colour]))
            return self._flats[beam.source] * plain
        colours = blend(target.maps, weights @ target.spectra.T)
        if beam.optic.excites:
            colours += blend(target.glow.maps, seen @ emitted(target.glow.names, beam.incident).T)

        def site(colour: int, y: int, x: int, step: int) -> np.ndarray:
            specular = self.specular(target)[y::step, x::step]
            if shifts is None:
                to_site = (chain(pose, self.placement) - [[0, 0, x], [0, 0, y]]) / step
                image = _warp(colours[colour], to_site, specular.shape)
            else:
                xs, ys = cv2.split(self.placed(resting_places(pose, shifts))[y::step, x::step])
                image = cv2.remap(colours[colour], xs, ys, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
            return cv2.scaleAdd(specular, float(white[colour] * beam.optic.glare), image, dst=image)

        image = self._mosaic(site)
        image *= self._flats[beam.source]
        return image

    def _mosaic(self, site: Callable[[int, int, int, int], Any]) -> np.ndarray:
        """Assembles a frame in the sensor's colour pattern.

        `site` gives one colour's pixels, from their first row, first column and step.
        """
        if (bayer := self.sensor.chip.bayer) is None:
            return site(0, 0, 0, 1)
        mosaic = np.empty(self.sensor.shape, np.float32)
        for place, letter in enumerate(bayer):
            y, x = divmod(place, 2)
            mosaic[y::2, x::2] = site("RGB".index(letter), y, x, 2)
        return mosaic


def _warp(
    image: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], flags: int = cv2.INTER_LINEAR
) -> np.ndarray:
    if image.shape == shape and np.array_equal(matrix, STILL):
        return image
    return cv2.warpAffine(image, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
