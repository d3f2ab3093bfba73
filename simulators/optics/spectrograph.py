"""A slit and a grating: one line of a slide, spread over a sensor's rows."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..cameras.sensor import Ccd
from ..scenes.scene import Scene, emitted
from .spectra import GRID_NM, LINE_LAMP, Beam

RANGE_NM = (400.0, 1000.0)
RESOLUTION_NM = 2.8
MAGNIFICATION = 20.0
PIXEL_UM = 10.0
"""A column of the sensor, and a row of the scene, in the plane of the relay lens."""
FIRST_ROW_UM = 1000.0
"""Where the stage is when the slit lies on the scene's first row."""

_SLIT_ROWS = np.array([-1.0, 0.0, 1.0])
_THROUGHPUT = 12.0
_SLIDE_EMISSION = 0.02
# A small sensor's slit image still covers this many rows, so that a line is never lost between two.
_LEAST_ROWS = 2.2


class Spectrograph:
    def __init__(self, sensor: Ccd) -> None:
        self.sensor = sensor
        down, across = np.linspace(0, 1, sensor.shape[0])[:, None], np.linspace(-1, 1, sensor.shape[1])
        dispersion = 394 + 611 * down - 22 * down * (1 - down) + 6 * down * (1 - down) * (1 - 2 * down)
        smile = (1.6 + 1.2 * down) * across**2 + 0.4 * across
        self.wavelengths_nm = (dispersion + smile).astype(np.float32)
        """What each pixel truly sees."""
        columns = np.broadcast_to(np.arange(sensor.shape[1], dtype=np.float32), sensor.shape)
        self._map = np.ascontiguousarray(columns), self.wavelengths_nm - np.float32(GRID_NM[0])
        fwhm_nm = max(RESOLUTION_NM, _LEAST_ROWS * (RANGE_NM[1] - RANGE_NM[0]) / sensor.shape[0])
        # The grid's own lines and the interpolation between its points each add some width.
        self._sigma_nm = float(np.sqrt(fwhm_nm**2 - 1.5**2 - 0.96**2) / 2.355)

    def electrons(
        self, target: Scene | float, beams: Sequence[Beam], positions_um: Sequence[float], on_slide: bool
    ) -> np.ndarray:
        """Each pixel's mean charge, while the stage spends equal times at these positions."""
        parts = [part for beam in beams for part in self._parts(target, beam, positions_um, on_slide)]
        if not parts:
            return np.zeros(self.sensor.shape, np.float32)
        spectra, profiles = (np.concatenate(each, dtype=np.float32) for each in zip(*parts, strict=True))
        spectra *= _THROUGHPUT * self.sensor.chip.efficiency
        image = cv2.remap(self.blurred(spectra).T @ profiles, *self._map, cv2.INTER_LINEAR)
        image *= self.sensor.response
        return np.maximum(image, 0, out=image)

    def blurred(self, spectra: np.ndarray) -> np.ndarray:
        """Spectra on the grid, one a row, at the instrument's resolution."""
        return cv2.GaussianBlur(spectra, (2 * round(4 * self._sigma_nm) + 1, 1), self._sigma_nm)

    def reflectance(self, scene: Scene, wavelength_nm: float) -> np.ndarray:
        """What a perfect scan of every row would give."""
        weights = self.blurred(np.maximum(1 - np.abs(GRID_NM - wavelength_nm), 0)[None])[0]
        return cv2.blur(scene.weighted(weights), (1, len(_SLIT_ROWS)), borderType=cv2.BORDER_REPLICATE)

    def _parts(
        self, target: Scene | float, beam: Beam, positions_um: Sequence[float], on_slide: bool
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Splits the light into pairs of spectra and their brightness along the slit."""
        pool, after = beam.source.pool((3, self.sensor.shape[1]))[1:2], beam.optic.after
        direct = (beam.incident * after)[None]
        if beam.source is LINE_LAMP:
            # It shines straight into the slit, unless that is capped.
            return [(direct, pool)] if target else []
        if isinstance(target, Scene):
            parts = [(target.spectra * direct, _under_slit(target.maps, positions_um) * pool)]
            if beam.optic.excites:
                emission = emitted(target.glow.names, beam.incident) * after
                parts.append((emission, _under_slit(target.glow.maps, positions_um) * pool))
        else:
            parts = [(direct * target, pool)]
        if on_slide and beam.optic.excites:
            parts.append((_SLIDE_EMISSION * emitted(("slide",), beam.incident) * after, pool))
        return parts


def _under_slit(maps: np.ndarray, positions_um: Sequence[float]) -> np.ndarray:
    last = maps.shape[1] - 1
    rows = np.add.outer((np.array(positions_um) - FIRST_ROW_UM) / PIXEL_UM, _SLIT_ROWS).ravel().clip(0, last)
    above = np.minimum(rows.astype(int), last - 1)
    shares = np.bincount(above, above + 1 - rows, last + 1) + np.bincount(above + 1, rows - above, last + 1)
    used = np.flatnonzero(shares)
    return np.einsum("r,krc->kc", shares[used] / len(rows), maps[:, used])
