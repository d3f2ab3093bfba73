"""Estimates how far each patch still is from its place, once a field has been fitted."""

import cv2
import numpy as np

from .mesh import Mesh, MeshFit
from .patches import FLAT
from .pyramid import Level
from .template import CERTAIN_MATCH

# In the level's pixels. A patch further off is kept out of new keys, which would hide that from then on.
SUSPECT_SHIFT = 0.35
# A patch that matched closely is lost once its match has fallen to this share, beyond the others' fall.
LOST_MATCH = 0.6
# The least that a lost patch is taken to be off by: any nearer, and it would still match.
LOST_SHIFT = 2.0
# A change of contrast can pass for either. It is blamed where the patch's has changed by this logarithm...
OWN_CHANGE = 0.3
# ...or where two fifths of the patches have changed by this much, each against the median's.
WIDE_CHANGE = 0.1


class Misalignment:
    """Remembers how well each patch of a mesh matched when it was last in its place."""

    def __init__(self, mesh: Mesh, reference: Level, coefficients: np.ndarray) -> None:
        self._mesh, self._last = mesh, (reference, coefficients)
        self._matches, self._is_lost = np.zeros(mesh.shape), np.zeros(mesh.shape, bool)
        self.is_suspect = self._is_lost
        """By patch, in the last band."""

    def measure(self, level: Level, fit: MeshFit) -> np.ndarray:
        """Measures each patch's misalignment, in the frame's pixels.

        That is the shift that it asks for, unless it is too far off to ask.
        """
        asked = np.hypot(*fit.unmet) / level.reduction
        known = np.isfinite(fit.matches) & (self._matches > CERTAIN_MATCH)
        usual = min(1.0, float(np.median(fit.matches[known] / self._matches[known]))) if known.any() else 1.0
        has_fallen = known & (fit.matches < LOST_MATCH * usual * self._matches)
        if _shared(has_fallen | (asked > SUSPECT_SHIFT)).any():
            may_have_moved = self._is_lost | self._keeps_contrast(level, fit)
            asked = np.where(has_fallen, np.maximum(asked, LOST_SHIFT), asked)
            asked = np.where(may_have_moved, asked, np.minimum(asked, SUSPECT_SHIFT))
        left = _shared(asked)
        self._is_lost = left >= LOST_SHIFT
        self.is_suspect = self._is_lost | (known & (left > np.float32(SUSPECT_SHIFT)))
        self._matches = np.where(self.is_suspect | np.isnan(fit.matches), self._matches, fit.matches)
        self._last = level, fit.coefficients
        return left * level.reduction

    def _keeps_contrast(self, level: Level, fit: MeshFit) -> np.ndarray:
        now, then = self._mesh.contrast(level, fit.coefficients), self._mesh.contrast(*self._last)
        change = np.log((now + FLAT) / (then + FLAT))
        known = np.isfinite(change)
        if not known.any():
            return known
        change = np.abs(change - np.median(change[known]))
        return ~(change > OWN_CHANGE) & (np.quantile(change[known], 0.6) < WIDE_CHANGE)


def _shared(sizes: np.ndarray) -> np.ndarray:
    """What each patch shares with most of its neighbours. A lone one may owe its shift to noise or glare."""
    return cv2.medianBlur(sizes.astype(np.float32), 3)
