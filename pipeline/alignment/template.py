"""What the subject looked like at one level of the pyramid, and the affine fit of a new band to it."""

from dataclasses import dataclass

import cv2
import numpy as np

from . import patches
from .patches import AREA, MATCH, SIDE
from .pyramid import Level

MOST_KEYS = 4
MOST_STEPS = 12
FEWEST_PATCHES = 6
# Far enough, in a level's pixels, to lose a true match.
DECOY_SHIFTS = ((5.0, 3.0), (-3.0, 5.0))

_CORNERS = np.array([[-1.0, -1, 1], [1, -1, 1], [-1, 1, 1], [1, 1, 1]])


@dataclass(frozen=True, slots=True)
class Fit:
    transform: np.ndarray
    """3x3, from the reference band's x, y to this band's, in the frame's pixels."""
    error: float
    """The standard error at the least certain corner, in the frame's pixels."""
    matches: np.ndarray
    """Each patch's correlation with the template, NaN where it is hidden."""
    match: float
    """Their mean."""


class Template:
    """Patches of the reference band, which stays as an anchor, and of the latest few key bands."""

    def __init__(self, reference: Level, patch_count: int) -> None:
        rows, columns = reference.pixels.shape
        self._centres = _textured_centres(reference.pixels, patch_count)
        count = len(self._centres)
        self._overlap = max(1.0, count * AREA / (rows * columns))
        self._reduction = reference.reduction
        self._to_frame = reference.to_frame
        self._from_frame = np.linalg.inv(self._to_frame)
        # Steps are solved for in coordinates of -1 to 1, where the six unknowns are alike in size.
        self._to_unit = np.array([[2 / columns, 0, -1], [0, 2 / rows, -1], [0, 0, 1]])
        self._places = np.column_stack([self._centres, np.ones(count)]) @ self._to_unit.T
        self._place_products = np.einsum("pi,pj->pij", self._places, self._places).reshape(count, 9)
        self._keys = np.empty((MOST_KEYS, count, AREA), np.float32)
        self._keys_taken = 0
        self._patches = np.empty((count, AREA), np.float32)
        self._work = patches.workspace(MOST_KEYS)
        self.add_key(reference, np.eye(3))

    def add_key(self, level: Level, transform: np.ndarray) -> None:
        slot = 1 + (self._keys_taken - 1) % (MOST_KEYS - 1) if self._keys_taken else 0
        patches.cut(level.pixels, self._centres, self._in_level(transform), self._keys[slot])
        self._keys_taken += 1

    def fit(self, level: Level, start: np.ndarray, tolerance: float) -> Fit | None:
        """Gauss-Newton, until a step is under `tolerance` of the level's pixels or lost in its own error."""
        transform = self._in_level(start)
        for _ in range(MOST_STEPS):
            table = self._compare(level, transform)
            if np.count_nonzero(table[:, MATCH] > 0) < FEWEST_PATCHES:
                return None
            step, error = self._solve(table)
            transform = transform + transform[:, :2] @ step @ self._to_unit
            if np.abs(step).sum(axis=1).max() < max(tolerance, min(error / 2, 0.3)):
                matches = table[:, MATCH]
                in_frame = self._to_frame @ transform @ self._from_frame
                return Fit(
                    in_frame, error * self._reduction, matches, float(matches[matches == matches].mean())
                )
        return None

    def significance(self, level: Level, fit: Fit) -> float:
        """By how many standard errors the fit matches better than decoys beside it."""
        transform = self._in_level(fit.transform)
        worst = np.inf
        for x, y in DECOY_SHIFTS:
            decoy = transform @ np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
            gains = fit.matches - self._compare(level, decoy)[:, MATCH]
            gains = gains[np.isfinite(gains)]
            if len(gains) < FEWEST_PATCHES:
                return 0.0
            worst = min(worst, gains.mean() / (gains.std() + 1e-6) * np.sqrt(len(gains) / self._overlap))
        return float(worst)

    def _in_level(self, transform: np.ndarray) -> np.ndarray:
        return self._from_frame @ transform @ self._to_frame

    def _compare(self, level: Level, transform: np.ndarray) -> np.ndarray:
        table = np.zeros((len(self._centres), 6))
        patches.cut(level.pixels, self._centres, transform, self._patches)
        patches.compare(self._patches, self._keys[: self._keys_taken], self._work, table)
        return table

    def _solve(self, table: np.ndarray) -> tuple[np.ndarray, float]:
        """The 2x3 step that most patches agree on, and its standard error from how they scatter about it."""
        pulls, curvatures = table[:, :2].T, table[:, 2:5].T
        xx, xy, yy = curvatures
        stiffness = xx + yy + 1e-12
        voting = table[:, MATCH] > 0
        voters = np.count_nonzero(voting)
        # Capped, so that a few patches of high contrast cannot decide alone.
        weights = caps = 1 / (1 + stiffness / np.sort(stiffness[voting])[voters * 3 // 4])
        for remaining in (2, 1, 0):
            blocks = ((curvatures * weights) @ self._place_products).reshape(3, 3, 3)
            normal = blocks[[[0, 1], [1, 2]]].transpose(0, 2, 1, 3).reshape(6, 6)
            inverse = np.linalg.inv(normal + np.eye(6) * (1e-6 * normal.trace() + 1e-12))
            step = (inverse @ ((pulls * weights) @ self._places).ravel()).reshape(2, 3)
            x, y = step @ self._places.T
            unmet = pulls - (xx * x + xy * y, xy * x + yy * y)
            if remaining:
                misfits = (unmet * unmet).sum(axis=0) * caps / stiffness
                typical = np.sort(misfits[voting])[voters // 2]
                weights = caps / (1 + misfits / (6 * typical + 1e-12))
        influence = ((unmet * weights)[:, None] * self._places.T).reshape(6, -1)
        at_corners = _CORNERS @ (inverse @ influence).reshape(2, 3, -1)
        variance = (at_corners * at_corners).sum(axis=(0, 2)).max()
        return step, float(np.sqrt(variance * self._overlap))


def _textured_centres(pixels: np.ndarray, count: int) -> np.ndarray:
    """The most textured place in each cell of a grid, so that patches cover the view and find sparse detail."""
    slopes = np.nan_to_num(cv2.magnitude(cv2.Sobel(pixels, -1, 1, 0), cv2.Sobel(pixels, -1, 0, 1)))
    capped = np.minimum(slopes, np.percentile(slopes[::3, ::3], 90))
    texture = cv2.blur(capped, (SIDE, SIDE), anchor=(0, 0))[: 1 - SIDE, : 1 - SIDE]
    rows, columns = texture.shape
    cell = max(SIDE / 2, np.sqrt(rows * columns / count))
    # Cells hardly wider than a patch leave no choice, or neighbours would pick the same pixels.
    freedom = max(1, int(cell) - SIDE + 1)
    corners = []
    for top in np.linspace(0, max(0, rows - freedom), max(2, round(rows / cell))).astype(int):
        for left in np.linspace(0, max(0, columns - freedom), max(2, round(columns / cell))).astype(int):
            x, y = cv2.minMaxLoc(texture[top : top + freedom, left : left + freedom])[3]
            corners.append((left + x, top + y))
    return np.array(corners) + (SIDE - 1) / 2
