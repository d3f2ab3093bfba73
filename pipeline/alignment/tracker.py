"""Follows the subject from band to band."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from .pyramid import LEAST_DETAIL, Pyramid, detail
from .search import EdgeSpectrum
from .template import CERTAIN_MATCH, Fit, Template

FINE_PATCHES = 160
COARSE_PATCHES = 48
# Standard errors, in pixels at the worst corner: of a fit that is believed, and of one that is precise.
LARGEST_ERROR = 0.55
PRECISE_ERROR = 0.2
# A subject does not stretch, shear or turn by this share between two bands.
LARGEST_DISTORTION = 0.2
# In pixels, as a mean over the corners. Until the subject has moved this far, resampling would only blur it.
FIRST_MOTION = 0.45
# Uncertain motion beyond this many pixels is not put down to a change of contrast.
LARGEST_DOUBT = 1.0
# An anchor with less `detail` than this gives way to a clearer band, unless it proves precise.
CLEAR_DETAIL = 1.6


class Tracker:
    """Measures each band's transform from a reference band."""

    def __init__(self, reference: Pyramid, bands_are_alike: bool) -> None:
        self._bands_are_alike = bands_are_alike
        self._has_moved = False
        rows, columns = np.array(reference.fine.pixels.shape) * reference.fine.reduction
        self._corners = np.array([[0, columns, 0, columns], [0, 0, rows, rows], [1, 1, 1, 1]])
        self._anchor_on(reference, np.eye(3))

    def follow(self, band: Pyramid) -> np.ndarray | None:
        """The band's 3x3 transform: the identity until the subject has moved, None if it is unknown."""
        edges = EdgeSpectrum(band.thumbnail)
        fit = self._best_fit(band, edges)
        if self._has_moved:
            return None if fit is None else self._accept(band, edges, fit)
        motion = 0.0 if fit is None else self._motion(band, fit)
        if self._is_better_anchor(band, fit):
            self._has_moved = motion > 0
            self._anchor_on(band, fit.transform if fit and self._has_moved else np.eye(3))
            return self._to_anchor
        if fit is not None:
            self._has_moved = motion > (2.5 if motion > LARGEST_DOUBT else 4) * fit.error
            if self._has_moved:
                return self._accept(band, edges, fit)
            if fit.error <= PRECISE_ERROR:
                # Keys keep their measured place, or a slow drift would pass unnoticed, a little with each.
                self._accept(band, edges, fit)
                return np.eye(3)
            if motion > max(LARGEST_DOUBT, 1.5 * fit.error):
                return None
        if detail(band) > LEAST_DETAIL:
            is_unexplained = fit is None or motion > LARGEST_DOUBT
            if is_unexplained and self._bands_are_alike and not edges.is_unshifted_from(self._edges):
                return None
            self._edges = edges
            self._add_key(band, np.eye(3))
        return np.eye(3)

    def _accept(self, band: Pyramid, edges: EdgeSpectrum, fit: Fit) -> np.ndarray | None:
        if fit.error > LARGEST_ERROR:
            return None
        self._edges, self._transform, self._match = edges, fit.transform, fit.match
        self._renew_keys(band, fit)
        return fit.transform @ self._to_anchor

    def _anchor_on(self, band: Pyramid, transform: np.ndarray) -> None:
        self._to_anchor = transform
        self._anchor_detail = detail(band)
        self._fine = Template(band.fine, FINE_PATCHES)
        self._coarse = Template(band.coarse, COARSE_PATCHES)
        self._edges = EdgeSpectrum(band.thumbnail)
        self._transform = np.eye(3)
        self._match = 1.0
        self._match_after_key: float | None = None
        self._least_error = np.inf

    def _motion(self, band: Pyramid, fit: Fit) -> float:
        """In pixels; 0 if it is too small to undo, or explains the band no better than rest does."""
        motion = float(np.hypot(*((fit.transform - np.eye(3)) @ self._corners)[:2]).mean())
        return motion if motion > FIRST_MOTION and self._fine.beats(band.fine, fit, np.eye(3)) else 0.0

    def _is_better_anchor(self, band: Pyramid, fit: Fit | None) -> bool:
        """First bands are often the noisiest; every band's fit to one would be as poor as the first."""
        if self._anchor_detail > (CLEAR_DETAIL if fit else LEAST_DETAIL):
            return False
        if min(self._least_error, fit.error if fit else np.inf) <= PRECISE_ERROR:
            return False
        return detail(band) > max(LEAST_DETAIL, self._anchor_detail + 0.1)

    def _best_fit(self, band: Pyramid, edges: EdgeSpectrum) -> Fit | None:
        """None unless it has locked on to the subject."""
        best = None
        for start in self._starts(band, edges):
            fit = self._fine.fit(band.fine, start, tolerance=0.3)
            if fit and (best is None or fit.match > best.match):
                best = fit
            if best and best.match > 0.9 * self._match:
                break
        if best is None or np.abs(best.transform - self._transform)[:2, :2].max() > LARGEST_DISTORTION:
            return None
        return best if self._fine.is_locked(band.fine, best) else None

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

    def _renew_keys(self, band: Pyramid, fit: Fit) -> None:
        """Each key passes its own error on, so one is taken only when the others no longer suffice."""
        self._least_error = min(self._least_error, fit.error)
        if self._match_after_key is None:
            self._match_after_key = max(fit.match, CERTAIN_MATCH)
        has_changed = 1 - fit.match > 1.3 * (1 - self._match_after_key) + 0.01
        if has_changed and (
            fit.error <= max(PRECISE_ERROR, self._least_error) or detail(band) > CLEAR_DETAIL
        ):
            self._add_key(band, fit.transform)

    def _add_key(self, band: Pyramid, transform: np.ndarray) -> None:
        self._fine.add_key(band.fine, transform)
        self._coarse.add_key(band.coarse, transform)
        self._match_after_key = None
