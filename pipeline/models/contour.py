"""The L1 Chan-Vese active contour, as a convex problem: primal-dual at reduced size, then near the curve.

The energy is the sum of |probability - its region's median|, plus `weight` for each pixel edge on the curve.
"""

import cv2
import numba
import numpy as np

ROUNDS = 4
SETTLED = 0.01
COARSE_STEPS, FINE_STEPS = 80, 60
# Reduced pixels on each side of the curve that are solved again at full size.
BAND = 1
# More than four neighbours can pull.
HOLD = 5


def active_contour(probability: np.ndarray, valid: np.ndarray, weight: float) -> np.ndarray:
    """The inside of the curve. Pixels that are not valid pull neither way."""
    rows, columns = probability.shape
    # The curve encloses nothing much smaller than `weight`, so nothing is lost at this size.
    reduction = int(np.clip(weight, 1, min(4, rows, columns)))
    size = (-(-columns // reduction), -(-rows // reduction))
    sample, sampled = probability[::reduction, ::reduction], valid[::reduction, ::reduction]
    inside = sample > 0.5
    coarse, everywhere = _Relaxation(inside), _runs(np.ones(inside.shape, bool))
    cost, medians = np.zeros_like(probability), (np.inf, np.inf)
    for _ in range(ROUNDS):
        # Each side keeps to its half, or an image of one class would be split in two.
        found = (
            max(0.5, _median(sample, sampled & inside, 1)),
            min(0.5, _median(sample, sampled & ~inside, 0)),
        )
        if np.abs(np.subtract(found, medians)).max() < SETTLED:
            break
        medians = found
        _fill_cost(np.ascontiguousarray(probability), np.ascontiguousarray(valid), *found, weight, cost)
        small = cv2.resize(cost, size, interpolation=cv2.INTER_AREA) * np.float32(reduction)
        inside = coarse.solve(small, everywhere, COARSE_STEPS) > 0.5
    if reduction == 1:
        return inside
    mask = inside.astype(np.uint8)
    near = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2 * BAND + 1,) * 2, np.uint8))
    start, near = (
        cv2.resize(each, (columns, rows), interpolation=cv2.INTER_NEAREST) for each in (mask, near)
    )
    # The band's rim is held, or the curve would slip out through it, where its length costs nothing.
    rimmed = cv2.dilate(near, np.ones((3, 3), np.uint8))
    rim = np.flatnonzero(rimmed > near)
    cost.put(rim, np.where(start.take(rim), -HOLD, HOLD))
    return _Relaxation(start).solve(cost, _runs(rimmed.view(bool)), FINE_STEPS) > 0.5


def _median(values: np.ndarray, where: np.ndarray, otherwise: float) -> float:
    chosen = values[where]
    return float(np.median(chosen[:: chosen.size // 10_000 + 1])) if chosen.size else otherwise


class _Relaxation:
    """Membership from 0 to 1, and the flows between neighbours, kept from one solution to the next."""

    def __init__(self, start: np.ndarray) -> None:
        self._membership, self._ahead = start.astype(np.float32), start.astype(np.float32)
        self._across, self._down = np.zeros((2, start.shape[0] + 1, start.shape[1] + 1), np.float32)

    def solve(self, cost: np.ndarray, runs: np.ndarray, steps: int) -> np.ndarray:
        _primal_dual(cost, runs, steps, self._membership, self._ahead, self._across, self._down)
        return self._membership


def _runs(where: np.ndarray) -> np.ndarray:
    """The row, first column and end of each stretch of true pixels."""
    width = where.shape[1] + 1
    edges = np.flatnonzero(np.diff(where, axis=1, prepend=False, append=False))
    return np.column_stack([edges[::2] // width, edges[::2] % width, edges[1::2] % width])


@numba.njit(cache=True, nogil=True)
def _fill_cost(
    probability: np.ndarray, valid: np.ndarray, inside: float, outside: float, weight: float, out: np.ndarray
) -> None:
    a, b, scale = np.float32(inside), np.float32(outside), np.float32(1 / weight)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            value = probability[y, x]
            out[y, x] = (abs(value - a) - abs(value - b)) * scale * np.float32(valid[y, x])


@numba.njit(cache=True, nogil=True)
def _primal_dual(
    cost: np.ndarray,
    runs: np.ndarray,
    steps: int,
    membership: np.ndarray,
    ahead: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
) -> None:
    """Chambolle and Pock's method. `across[y, x]` flows into x from the left, `down[y, x]` from above."""
    rows, columns = cost.shape
    one, zero, primal, dual = np.float32(1), np.float32(0), np.float32(0.25), np.float32(0.5)
    for _ in range(steps):
        for run in range(len(runs)):
            y, first, end = runs[run, 0], runs[run, 1], runs[run, 2]
            here, right = ahead[y, first:end], ahead[y, first + 1 : min(end + 1, columns)]
            east, south = across[y, first + 1 : end + 1], down[y + 1, first:end]
            for i in range(right.size):
                east[i] = min(max(east[i] + dual * (right[i] - here[i]), -one), one)
            if y + 1 < rows:
                below = ahead[y + 1, first:end]
                for i in range(below.size):
                    south[i] = min(max(south[i] + dual * (below[i] - here[i]), -one), one)
            west, north = across[y, first:end], down[y, first:end]
            own, price = membership[y, first:end], cost[y, first:end]
            for i in range(own.size):
                pull = east[i] - west[i] + south[i] - north[i] - price[i]
                new = min(max(own[i] + primal * pull, zero), one)
                here[i], own[i] = new + new - own[i], new
