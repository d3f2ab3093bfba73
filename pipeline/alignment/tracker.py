"""Follows the subject from band to band."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from .pyramid import Pyramid
from .search import EdgeSpectrum
from .template import Fit, Template

FINE_PATCHES = 160
COARSE_PATCHES = 48
# The largest standard error, in pixels at the worst corner, of a fit that is believed.
LARGEST_ERROR = 0.35
# A match this good needs no comparison with decoys; a poorer one must beat them by this many standard errors.
CERTAIN_MATCH = 0.8
LEAST_SIGNIFICANCE = 5.0
# A subject does not stretch, shear or turn by this share between two bands.
LARGEST_DISTORTION = 0.2


class Tracker:
    """Measures each band's transform from a reference band."""

    def __init__(self, reference: Pyramid) -> None:
        self._fine = Template(reference.fine, FINE_PATCHES)
        self._coarse = Template(reference.coarse, COARSE_PATCHES)
        self._edges = EdgeSpectrum(reference.thumbnail)
        self._transform = np.eye(3)
        self._match = 1.0
        self._match_after_key: float | None = None

    def follow(self, band: Pyramid) -> Fit | None:
        """None, with nothing learnt from the band, if no fit can be trusted."""
        edges = EdgeSpectrum(band.thumbnail)
        best = None
        for start in self._starts(band, edges):
            fit = self._fine.fit(band.fine, start, tolerance=0.15)
            if fit and (best is None or fit.match > best.match):
                best = fit
            if best and best.match > 0.9 * self._match:
                break
        if best is None or not self._is_trusted(band, best):
            return None
        self._edges, self._transform, self._match = edges, best.transform, best.match
        self._renew_keys(band, best)
        return best

    def _starts(self, band: Pyramid, edges: EdgeSpectrum) -> Iterator[np.ndarray]:
        """Transforms from which the fine fit may converge, the likeliest first."""
        for rank, shift in enumerate(islice(edges.shifts_from(self._edges), 3)):
            shifted = self._transform.copy()
            shifted[:2, 2] += shift
            if rough := self._coarse.fit(band.coarse, shifted, tolerance=0.4):
                yield rough.transform
            if rank == 0:
                yield shifted
                yield self._transform

    def _is_trusted(self, band: Pyramid, fit: Fit) -> bool:
        if (
            fit.error > LARGEST_ERROR
            or np.abs(fit.transform - self._transform)[:2, :2].max() > LARGEST_DISTORTION
        ):
            return False
        return fit.match > CERTAIN_MATCH or self._fine.significance(band.fine, fit) > LEAST_SIGNIFICANCE

    def _renew_keys(self, band: Pyramid, fit: Fit) -> None:
        """Each key passes its own error on, so one is taken only when the others no longer explain the band."""
        if self._match_after_key is None:
            self._match_after_key = max(fit.match, CERTAIN_MATCH)
        if 1 - fit.match > 1.3 * (1 - self._match_after_key) + 0.01 and fit.error < LARGEST_ERROR * 0.6:
            self._fine.add_key(band.fine, fit.transform)
            self._coarse.add_key(band.coarse, fit.transform)
            self._match_after_key = None
