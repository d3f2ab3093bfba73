"""The L1 Chan-Vese active contour, as a convex problem: primal-dual at reduced size, then near the curve.

The energy is the sum of |probability - its region's median|, plus `weight` for each pixel edge on the curve.
"""

import cv2
import numba
import numpy as np

from ..buffers import kernel_input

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
    sample, sampled = probability[::reduction, ::reduction], valid[::reduction, ::reduction]
    inside = sample > 0.5
    coarse, everywhere = _Relaxation(inside), _runs(np.ones(inside.shape, bool))
    medians = (np.inf, np.inf)
    for _ in range(ROUNDS):
        # Each side keeps to its half, or an image of one class would be split in two.
        found = (
            max(0.5, _median(sample, sampled & inside, 1)),
            min(0.5, _median(sample, sampled & ~inside, 0)),
        )
        if np.abs(np.subtract(found, medians)).max() < SETTLED:
            break
        medians = found
        inside = (
            coarse.solve(_cost(probability, valid, medians, weight, reduction), everywhere, COARSE_STEPS)
            > 0.5
        )
    if reduction == 1:
        return inside
    mask = inside.view(np.uint8)
    near = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2 * BAND + 1,) * 2, np.uint8))
    whole = _enlarged(mask, reduction)[:rows, :columns].view(bool)
    # Only the box around the curve, with room for the band's rim, is needed at full size.
    left, top, width, height = cv2.boundingRect(cv2.dilate(near, np.ones((3, 3), np.uint8)))
    if not width:
        return whole
    box = np.s_[top * reduction : (top + height) * reduction, left * reduction : (left + width) * reduction]
    start, cost = whole[box], _cost(probability[box], valid[box], medians, weight, 1)
    near = _enlarged(near[top : top + height, left : left + width], reduction)[: len(start), : start.shape[1]]
    # The band's rim is held, or the curve would slip out through it, where its length costs nothing.
    rimmed = cv2.dilate(near, np.ones((3, 3), np.uint8))
    rim = np.flatnonzero(rimmed > near)
    cost.put(rim, np.where(start.take(rim), -HOLD, HOLD))
    whole[box] = _Relaxation(start).solve(cost, _runs(rimmed.view(bool)), FINE_STEPS) > 0.5
    return whole


def _enlarged(mask: np.ndarray, times: int) -> np.ndarray:
    return cv2.resize(mask, (mask.shape[1] * times, len(mask)), interpolation=cv2.INTER_NEAREST).repeat(
        times, 0
    )


def _cost(
    probability: np.ndarray, valid: np.ndarray, medians: tuple[float, float], weight: float, reduction: int
) -> np.ndarray:
    """What it costs each square of `reduction` pixels to lie inside, in lengths of its side."""
    cost = np.zeros([-(-size // reduction) for size in valid.shape], np.float32)
    inputs = kernel_input(probability), kernel_input(valid, np.bool_)
    _fill_cost(*inputs, medians[0], medians[1], 1 / (weight * reduction), reduction, cost)
    return cost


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
    probability: np.ndarray,
    valid: np.ndarray,
    inside: float,
    outside: float,
    scale: float,
    reduction: int,
    out: np.ndarray,
) -> None:
    a, b, factor = np.float32(inside), np.float32(outside), np.float32(scale)
    rows, columns = valid.shape
    sums = np.zeros(out.shape[1] * reduction, np.float32)
    for row in range(len(out)):
        for y in range(row * reduction, min(rows, (row + 1) * reduction)):
            for x in range(columns):
                value = probability[y, x]
                sums[x] += (abs(value - a) - abs(value - b)) * factor * np.float32(valid[y, x])
        for offset in range(reduction):
            for column in range(out.shape[1]):
                out[row, column] += sums[np.uint64(column * reduction + offset)]
        for x in range(columns):
            sums[x] = 0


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
    rows, columns, next_ = np.uint64(cost.shape[0]), np.uint64(cost.shape[1]), np.uint64(1)
    one, zero, primal, dual = np.float32(1), np.float32(0), np.float32(0.25), np.float32(0.5)
    for _ in range(steps):
        for run in range(len(runs)):
            y, first, end = np.uint64(runs[run, 0]), np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
            below = y + next_
            for x in range(first, min(end, columns - next_)):
                flow = across[y, x + next_] + dual * (ahead[y, x + next_] - ahead[y, x])
                across[y, x + next_] = _clamped(flow, -one, one)
            if below < rows:
                for x in range(first, end):
                    down[below, x] = _clamped(
                        down[below, x] + dual * (ahead[below, x] - ahead[y, x]), -one, one
                    )
            for x in range(first, end):
                pull = across[y, x + next_] - across[y, x] + down[below, x] - down[y, x] - cost[y, x]
                old = membership[y, x]
                new = _clamped(old + primal * pull, zero, one)
                ahead[y, x], membership[y, x] = new + new - old, new


@numba.njit(cache=True, nogil=True)
def _clamped(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    """Unlike `min` and `max`, each comparison is one instruction."""
    value = value if value > low else low
    return value if value < high else high
