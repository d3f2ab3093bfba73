"""A cubic B-spline over the view, and the smooth step that best meets what the patches ask for."""

import numpy as np

from ..compute.kernels import compiled
from .patches import B_X, B_Y, H_XX, H_XY, H_YY

_TAPS = 4


class Spline:
    """A spline that gives a shift at every place in a frame.

    Its coefficients are columns, rows, 2: the x, y shifts of its knots, in the frame's pixels.
    """

    def __init__(self, shape: tuple[int, ...], cells: int) -> None:
        self.spacing = max(shape) / cells
        self._cells = [max(1, int(np.ceil(side / self.spacing - 0.01))) for side in shape[::-1]]
        self.shape = (self._cells[0] + 3, self._cells[1] + 3, 2)
        x, y = (np.indices(self.shape[:2]) - 1) * self.spacing
        self.knots = np.dstack([x, y, np.ones_like(x)])
        """Their x, y, 1."""
        steps = [[np.diff(np.eye(side), order, axis=0) for order in range(3)] for side in self.shape[:2]]
        bends = [np.kron(steps[0][order], steps[1][2 - order]) for order in range(3)]
        self._bending = sum(count * each.T @ each for count, each in zip((1, 2, 1), bends, strict=True))
        full, size = np.kron(self._bending, np.eye(2)), int(np.prod(self.shape))
        self._banded = np.zeros((size, 2 * ((_TAPS - 1) * self.shape[1] + _TAPS)))
        for offset in range(self._banded.shape[1]):
            self._banded[: size - offset, offset] = np.diagonal(full, offset)

    def basis(self, places: np.ndarray, axis: int) -> np.ndarray:
        """Places by knots: each knot's weight at these x (axis 0) or y (axis 1)."""
        along = places / self.spacing
        first = np.clip(np.floor(along), 0, self._cells[axis] - 1).astype(int)
        t, weights = along - first, np.zeros((len(places), self.shape[axis]))
        taps = (1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, -3 * t**3 + 3 * t**2 + 3 * t + 1, t**3
        for tap, weight in enumerate(taps):
            weights[np.arange(len(places)), first + tap] = weight / 6
        return weights

    def of_affine(self, transform: np.ndarray) -> np.ndarray:
        return self.knots @ (transform[:2] - np.eye(2, 3)).T

    def step(
        self, table: np.ndarray, across: np.ndarray, down: np.ndarray, bent: np.ndarray, stiffness: float
    ) -> np.ndarray:
        """Minimises the patches' misfit plus `stiffness` times the bending energy of `bent` + step.

        `table` is rows, columns, entries; `across` and `down` are the bases at the patches' centres.
        """
        matrix = stiffness * self._banded
        pull = -stiffness * (self._bending @ bent.reshape(-1, 2)).ravel()
        _add_patches(table, across, down, matrix, pull)
        _solve(matrix, pull)
        return pull.reshape(self.shape)


def evaluate(coefficients: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """2, rows, columns: the x, y shifts on the grid of places whose bases these are."""
    return down @ (np.ascontiguousarray(coefficients.T) @ across.T)


@compiled(error_model="numpy")
def _add_patches(
    table: np.ndarray, across: np.ndarray, down: np.ndarray, matrix: np.ndarray, pull: np.ndarray
) -> None:
    """Adds the patches' terms to the banded normal equations.

    `matrix[i, k]` is the entry in row i and column i + k.
    """
    weights, places = np.empty(_TAPS**2), np.empty(_TAPS**2, np.int64)
    for row in range(len(down)):
        top = min(np.argmax(down[row] != 0), down.shape[1] - _TAPS)
        for column in range(len(across)):
            left, patch = min(np.argmax(across[column] != 0), across.shape[1] - _TAPS), table[row, column]
            for tap in range(_TAPS**2):
                x, y = left + tap // _TAPS, top + tap % _TAPS
                weights[tap], places[tap] = across[column, x] * down[row, y], 2 * (x * down.shape[1] + y)
            xx, xy, yy = patch[H_XX], patch[H_XY], patch[H_YY]
            for one in range(_TAPS**2):
                i = places[one]
                pull[i] += weights[one] * patch[B_X]
                pull[i + 1] += weights[one] * patch[B_Y]
                for other in range(one, _TAPS**2):
                    k, both = places[other] - i, weights[one] * weights[other]
                    matrix[i, k] += both * xx
                    matrix[i, k + 1] += both * xy
                    matrix[i + 1, k] += both * yy
                    if k:
                        matrix[i + 1, k - 1] += both * xy


@compiled(error_model="numpy")
def _solve(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Banded elimination in place. LAPACK's rounding would depend on how many threads it has."""
    size, width = matrix.shape
    for i in range(size):
        matrix[i, 0] += 1e-6  # Keeps a view without detail where it is.
        for k in range(1, min(width, size - i)):
            factor, pivot, row = matrix[i, k] / matrix[i, 0], matrix[i, k:], matrix[i + k]
            for j in range(len(pivot)):
                row[j] -= factor * pivot[j]
            vector[i + k] -= factor * vector[i]
    for i in range(size - 1, -1, -1):
        for k in range(1, min(width, size - i)):
            vector[i] -= matrix[i, k] * vector[i + k]
        vector[i] /= matrix[i, 0]
