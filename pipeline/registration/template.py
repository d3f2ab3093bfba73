"""What the subject looked like at one level of the pyramid, and the affine fit of a new band to it."""

from dataclasses import dataclass

import cv2
import numpy as np

from . import patches
from .affine import solve_step
from .patches import AREA, MATCH, SIDE
from .pyramid import Extent, Level

MOST_KEYS = 4
MOST_STEPS = 12
FEWEST_PATCHES = 6
# Far enough, in a level's pixels, to lose a true match.
NULL_SHIFTS = ((5.0, 3.0), (-3.0, 5.0))
# A match this good needs no comparison with null samples.
CERTAIN_MATCH = 0.8
# Below this match, steps fall short, so a small one does not yet mean that the fit has arrived.
NOISY_MATCH = 0.6
# In standard errors.
LEAST_SIGNIFICANCE = 4.0

_NOTHING_BARRED = np.zeros((6, 6))


@dataclass(frozen=True, slots=True)
class Fit:
    transform: np.ndarray
    """3x3, from the reference band's x, y to this band's, in the frame's pixels."""
    error: float
    """The standard error at the extent's least certain corner, in the frame's pixels."""
    matches: np.ndarray
    """Each patch's correlation with the template, NaN where it is hidden."""
    match: float
    """Their mean."""
    reduction: int
    """Of the level that those patches were cut from."""


class Template:
    """Patches of the reference band, which stays as an anchor, and of the latest few key bands."""

    def __init__(self, reference: Level, patch_count: int, most_freedom: float = np.inf) -> None:
        rows, columns = reference.pixels.shape
        self._centres = _textured_centres(reference.pixels, patch_count, most_freedom)
        count = len(self._centres)
        self._overlap = max(1.0, count * AREA / (rows * columns))
        self._reduction = reference.reduction
        self._to_frame = reference.to_frame
        self._from_frame = np.linalg.inv(self._to_frame)
        # Steps are solved for in coordinates of -1 to 1, where the six unknowns are alike in size.
        self._to_unit = np.array([[2 / columns, 0, -1], [0, 2 / rows, -1], [0, 0, 1]])
        self._places = np.column_stack([self._centres, np.ones(count)]) @ self._to_unit.T
        shears = np.array([[rows, 0, 0, 0, -columns, 0], [0, columns, 0, rows, 0, 0]]) / np.hypot(
            rows, columns
        )
        self._shears = shears.T @ shears
        self._keys = np.empty((MOST_KEYS, count, AREA), np.float32)
        self._keys_taken = 0
        self._patches = np.empty((count, AREA), np.float32)
        self._work = patches.workspace(MOST_KEYS)
        self.add_key(reference, np.eye(3))

    def add_key(self, level: Level, transform: np.ndarray) -> None:
        slot = 1 + (self._keys_taken - 1) % (MOST_KEYS - 1) if self._keys_taken else 0
        patches.cut(level.pixels, self._centres, self._in_level(transform), self._keys[slot])
        self._keys_taken += 1

    def fit(
        self,
        level: Level,
        start: np.ndarray,
        tolerance: float,
        extent: Extent,
        most_steps: int = MOST_STEPS,
        may_shear: bool = True,
    ) -> Fit | None:
        """Fits a transform by Gauss-Newton, until a step is under `tolerance` of the level's pixels."""
        transform = self._in_level(start)
        corners = (self._to_unit @ self._from_frame @ extent.corners).T
        barred = _NOTHING_BARRED if may_shear else self._shears
        for _ in range(most_steps):
            table = self._compare(level, transform)
            if np.count_nonzero(table[:, MATCH] > 0) < FEWEST_PATCHES:
                return None
            step, error = solve_step(table, self._places, barred, corners)
            error *= self._overlap**0.5
            transform = transform + transform[:, :2] @ step @ self._to_unit
            matches = table[:, MATCH]
            match = _mean_match(matches)
            if np.abs(step).sum(axis=1).max() < tolerance * (1 if match > NOISY_MATCH else 0.4):
                in_frame = self._to_frame @ transform @ self._from_frame
                return Fit(in_frame, error * self._reduction, matches, match, self._reduction)
        return None

    def match(self, level: Level, transform: np.ndarray) -> float:
        return _mean_match(self._compare(level, self._in_level(transform))[:, MATCH])

    def is_locked(self, level: Level, fit: Fit) -> bool:
        """Whether the fit has found the subject: it matches closely, or better than shifts beside it."""
        if fit.match > CERTAIN_MATCH:
            return True
        shifts = (np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) for x, y in NULL_SHIFTS)
        null_samples = (fit.transform @ self._to_frame @ shift @ self._from_frame for shift in shifts)
        return all(self.beats(level, fit, null) for null in null_samples)

    def beats(self, level: Level, fit: Fit, rival: np.ndarray) -> bool:
        """Whether the patches match better under the fit than under another transform, beyond chance."""
        gains = fit.matches - self._compare(level, self._in_level(rival))[:, MATCH]
        gains = gains[np.isfinite(gains)]
        if len(gains) < FEWEST_PATCHES:
            return False
        return gains.mean() > LEAST_SIGNIFICANCE * gains.std() * np.sqrt(self._overlap / len(gains))

    def _in_level(self, transform: np.ndarray) -> np.ndarray:
        return self._from_frame @ transform @ self._to_frame

    def _compare(self, level: Level, transform: np.ndarray) -> np.ndarray:
        table = np.zeros((len(self._centres), patches.COLUMNS))
        patches.cut(level.pixels, self._centres, transform, self._patches)
        patches.compare(self._patches, self._keys[: self._keys_taken], self._work, table)
        return table


def _mean_match(matches: np.ndarray) -> float:
    known = matches[matches == matches]
    return float(known.mean()) if known.size else 0.0


def _textured_centres(pixels: np.ndarray, count: int, most_freedom: float) -> np.ndarray:
    """The most textured place in each cell of a grid, so that patches cover the view and find detail."""
    slopes = np.nan_to_num(cv2.magnitude(cv2.Sobel(pixels, -1, 1, 0), cv2.Sobel(pixels, -1, 0, 1)))
    capped = np.minimum(slopes, np.percentile(slopes[::3, ::3], 90))
    texture = cv2.blur(capped, (SIDE, SIDE), anchor=(0, 0))[: 1 - SIDE, : 1 - SIDE]
    rows, columns = texture.shape
    cell = max(SIDE / 2, np.sqrt(rows * columns / count))
    # Cells hardly wider than a patch leave no choice, or neighbours would pick the same pixels.
    freedom = int(np.clip(int(cell) - SIDE + 1, 1, most_freedom))
    corners = []
    for top in np.linspace(0, max(0, rows - freedom), max(2, round(rows / cell))).astype(int):
        for left in np.linspace(0, max(0, columns - freedom), max(2, round(columns / cell))).astype(int):
            x, y = cv2.minMaxLoc(texture[top : top + freedom, left : left + freedom])[3]
            corners.append((left + x, top + y))
    return np.array(corners) + (SIDE - 1) / 2
