"""Patches that tile one level of the pyramid, and the spline's fit of a new band to them."""

from dataclasses import dataclass

import numpy as np

from ..compute.kernels import compiled
from . import patches
from .patches import AREA, B_X, B_Y, H_XX, H_XY, H_YY, MATCH, SIDE
from .pyramid import Level
from .spline import Spline, evaluate
from .template import FEWEST_PATCHES, MOST_KEYS

# Patches overlap where the level's longer side would hold fewer.
FEWEST_ACROSS = 11
# The weight of the bending energy, where a clear patch's is about 1.
STIFFNESS = 0.04
# The share of the last band's shape that costs nothing.
MEMORY = 0.9
# In the level's pixels: a patch that asks for this much more than the rest allow counts half.
OUTLIER = 0.5
# No patch counts for more than this, so that a few of high contrast cannot decide alone.
LARGEST_WEIGHT = 3.0
# A patch with less weight than this asks for less than its whole shift.
FAINT_WEIGHT = 0.005
# A line through a row's shifts at these two places, from its middle, misses a curve least.
_SAMPLED = SIDE / 12**0.5


@dataclass(frozen=True, slots=True)
class MeshFit:
    coefficients: np.ndarray
    matches: np.ndarray
    """Rows, columns: each patch's correlation with the keys, NaN where it is hidden."""
    match: float
    """Their mean."""
    unmet: np.ndarray
    """2, rows, columns: the shift that each patch still asks for, in the frame's pixels."""
    weights: np.ndarray


class Mesh:
    """Holds the reference band's patches, as an anchor, and those of the latest few key bands."""

    def __init__(self, reference: Level, spline: Spline) -> None:
        self._spline, self.reduction = spline, reference.reduction
        stride = min(SIDE, max(reference.pixels.shape) / FEWEST_ACROSS)
        lefts, tops = (
            np.rint(np.linspace(0, side - SIDE - 1, round((side - SIDE) / stride) + 1))
            for side in reference.pixels.shape[::-1]
        )
        middles = lefts + (SIDE - 1) / 2
        self._xs, self._ys = np.add.outer(middles, [-_SAMPLED, _SAMPLED]), np.add.outer(tops, range(SIDE))
        self.centres = self._in_frame(middles), self._in_frame(tops + (SIDE - 1) / 2)
        """The columns' x and the rows' y, in the frame's pixels."""
        self.at_centres = spline.basis(self.centres[0], 0), spline.basis(self.centres[1], 1)
        self._at_rows = [
            spline.basis(self._in_frame(each.ravel()), n) for n, each in enumerate((self._xs, self._ys))
        ]
        self.shape = len(tops), len(lefts)
        self._patches = np.empty((len(tops) * len(lefts), AREA), np.float32)
        self._keys = np.empty((MOST_KEYS, *self._patches.shape), np.float32)
        self._keys_taken = self._last_slot = 0
        self._work = patches.workspace(MOST_KEYS)

    def add_key(self, level: Level, coefficients: np.ndarray, astray: np.ndarray | None = None) -> None:
        """Takes this band's patches as a key.

        Patches that are `astray` repeat the last key's, or later bands would seem right beside them.
        """
        slot = 1 + (self._keys_taken - 1) % (MOST_KEYS - 1) if self._keys_taken else 0
        self._cut(level, coefficients, self._keys[slot])
        if astray is not None:
            self._keys[slot, astray.ravel()] = self._keys[self._last_slot, astray.ravel()]
        self._keys_taken, self._last_slot = self._keys_taken + 1, slot

    def fit(
        self, level: Level, start: np.ndarray, last: np.ndarray, tolerance: float, most_steps: int
    ) -> MeshFit | None:
        """Fits the spline to a band.

        It runs Gauss-Newton, until nearly all of a step is under `tolerance` of the level's pixels. Where the
        band shows little, it keeps some of the `last` band's shape.
        """
        fit, coefficients = None, start
        for _ in range(most_steps):
            table = self._compare(level, coefficients)
            matches = table[..., MATCH].copy()
            if np.count_nonzero(matches > 0) < FEWEST_PATCHES:
                return None
            strength = table[..., H_XX] + table[..., H_YY]
            usual = np.sort(strength[matches > 0])
            usual = usual[len(usual) * 3 // 4] + 1e-12
            scale = 1 / (usual + strength / LARGEST_WEIGHT)
            if fit is not None:
                scale /= 1 + (fit.unmet**2).sum(axis=0) / (OUTLIER * self.reduction) ** 2
            table *= scale[..., None]
            table[..., B_X : B_Y + 1] *= self.reduction
            step = self._spline.step(table, *self.at_centres, coefficients - MEMORY * last, STIFFNESS)
            coefficients, moved = coefficients + step, evaluate(step, *self.at_centres)
            match = float(matches[matches == matches].mean())
            fit = MeshFit(coefficients, matches, match, _unmet(table, moved), strength * scale)
            sizes = np.sort(np.hypot(*moved)[matches > 0])
            if sizes[len(sizes) * 49 // 50] < tolerance * self.reduction:
                break
        return fit

    def matches(self, level: Level, coefficients: np.ndarray) -> np.ndarray:
        return self._compare(level, coefficients)[..., MATCH]

    def contrast(self, level: Level, coefficients: np.ndarray) -> np.ndarray:
        """Each patch's standard deviation; NaN where any of it is hidden."""
        self._cut(level, coefficients, self._patches)
        return self._patches.std(axis=1).reshape(self.shape)

    def _in_frame(self, places: np.ndarray) -> np.ndarray:
        return places * self.reduction + (self.reduction - 1) / 2

    def _cut(self, level: Level, coefficients: np.ndarray, out: np.ndarray) -> None:
        _cut(level.pixels, self._xs, self._ys, evaluate(coefficients / self.reduction, *self._at_rows), out)

    def _compare(self, level: Level, coefficients: np.ndarray) -> np.ndarray:
        table = np.zeros((len(self._patches), patches.COLUMNS))
        self._cut(level, coefficients, self._patches)
        patches.compare(self._patches, self._keys[: self._keys_taken], self._work, table)
        return table.reshape(*self.shape, -1)


def _unmet(table: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Each patch's own best shift beyond `moved`; none along a direction in which it shows nothing."""
    xx, xy, yy = table[..., H_XX], table[..., H_XY], table[..., H_YY]
    x, y = table[..., B_X] - xx * moved[0] - xy * moved[1], table[..., B_Y] - xy * moved[0] - yy * moved[1]
    xx, yy = xx + FAINT_WEIGHT, yy + FAINT_WEIGHT
    return np.array([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy)


@compiled(error_model="numpy")
def _cut(pixels: np.ndarray, xs: np.ndarray, ys: np.ndarray, shifts: np.ndarray, out: np.ndarray) -> None:
    """Samples each row of each patch along the line through its two shifted places."""
    for top in range(len(ys)):
        for left in range(len(xs)):
            for row in range(SIDE):
                i, j = top * SIDE + row, 2 * left
                step_x = 1 + (shifts[0, i, j + 1] - shifts[0, i, j]) / (2 * _SAMPLED)
                step_y = (shifts[1, i, j + 1] - shifts[1, i, j]) / (2 * _SAMPLED)
                x = xs[left, 0] + shifts[0, i, j] - ((SIDE - 1) / 2 - _SAMPLED) * step_x
                y = ys[top, row] + shifts[1, i, j] - ((SIDE - 1) / 2 - _SAMPLED) * step_y
                patches.cut_row(pixels, x, y, step_x, step_y, out, top * len(xs) + left, row)
