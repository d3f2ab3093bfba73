"""The L1 Chan-Vese active contour, as a convex problem: primal-dual at reduced size, then near the curve.

The energy is the sum of |probability - its region's median|, plus `weight` for each pixel edge on the curve.
"""

import cv2
import numpy as np

from ..compute.buffers import kernel_input
from ..compute.kernels import compiled

ROUNDS = 4
TOLERANCE = 0.01
COARSE_STEPS, FINE_STEPS = 80, 60
PRIMAL_STEP, DUAL_STEP = np.float32(0.25), np.float32(0.5)
# Reduced pixels on each side of the curve that are solved again at full size.
BAND = 1
# More than four neighbours can pull.
HOLD = 5
STRIP_ROWS = 4


def active_contour(probability: np.ndarray, valid: np.ndarray, weight: float) -> np.ndarray:
    """Segments a probability map, and gives the inside. Pixels that are not valid pull neither way."""
    rows, columns = probability.shape
    # The curve encloses nothing much smaller than `weight`, so nothing is lost at this size.
    reduction = int(np.clip(weight, 1, min(4, rows, columns)))
    sample, sampled = (np.ascontiguousarray(each[::reduction, ::reduction]) for each in (probability, valid))
    inside = sample > 0.5
    state = np.zeros((4, inside.size + inside.shape[1]), np.float32)
    state[:2, : inside.size] = inside.ravel()
    medians = (np.inf, np.inf)
    for _ in range(ROUNDS):
        # Each side keeps to its half, or an image of one class would be split in two.
        found = (
            max(0.5, _median(sample, sampled & inside, 1)),
            min(0.5, _median(sample, sampled & ~inside, 0)),
        )
        if np.abs(np.subtract(found, medians)).max() < TOLERANCE:
            break
        medians = found
        _solve_grid(_cost(probability, valid, medians, weight, reduction), COARSE_STEPS, *state)
        inside = state[0, : inside.size].reshape(inside.shape) > 0.5
    return inside if reduction == 1 else _refined(inside, probability, valid, medians, weight, reduction)


def _refined(
    coarse: np.ndarray,
    probability: np.ndarray,
    valid: np.ndarray,
    medians: tuple[float, float],
    weight: float,
    reduction: int,
) -> np.ndarray:
    """Enlarges a coarse mask to full size, and solves the band around the curve again."""
    mask, shape = coarse.view(np.uint8), valid.shape
    near = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2 * BAND + 1,) * 2, np.uint8))
    # The band has a rim, which is held, or the curve would slip out where its length costs nothing.
    rimmed = _enlarged(near, reduction, shape)
    places = np.flatnonzero(cv2.dilate(rimmed, np.ones((3, 3), np.uint8), rimmed).view(bool))
    del rimmed  # Its memory serves the result: fresh pages take longer to get than the band to solve.
    rows, columns = np.divmod(places.astype(np.uint32), shape[1])
    cells = rows // reduction * mask.shape[1] + columns // reduction
    start, rim = coarse.take(cells), near.take(cells) == 0
    cost = _cost(probability.take(places)[None], valid.take(places)[None], medians, weight, 1)[0]
    cost[rim] = np.where(start[rim], -HOLD, HOLD)
    inside = _enlarged(mask, reduction, shape).view(bool)
    inside.put(places, _solve_band(cost, places, shape[1], FINE_STEPS, start.astype(np.float32)) > 0.5)
    return inside


def _enlarged(mask: np.ndarray, times: int, shape: tuple[int, ...]) -> np.ndarray:
    wide = cv2.resize(mask, (mask.shape[1] * times, len(mask)), interpolation=cv2.INTER_NEAREST)
    return wide[:, : shape[1]].repeat(times, 0)[: shape[0]]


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
    # NumPy's sort is vectorised, and several times quicker than its median.
    ranked = np.sort(chosen[:: chosen.size // 10_000 + 1])
    return float(ranked[[(ranked.size - 1) // 2, ranked.size // 2]].mean()) if ranked.size else otherwise


@compiled()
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


@compiled()
def _solve_grid(
    cost: np.ndarray,
    steps: int,
    membership: np.ndarray,
    ahead: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
) -> None:
    """Chambolle and Pock's method, on flat planes. `across` flows in from the left, `down` from above."""
    size, columns, costs = cost.size, cost.shape[1], cost.reshape(-1)
    length = STRIP_ROWS * columns
    # A strip is passed over while neither it nor one beside it has changed, since it would stay as it is.
    due_until = np.zeros(size // length + 3, np.int64)
    for step in range(steps):
        for strip, first in enumerate(range(0, size, length)):
            if due_until[strip + 1] >= step:
                end, own, beneath = min(size, first + length), ahead[first:], down[first + columns :]
                changed = _flow(across[first + 1 :], own, ahead[first + 1 : end])
                across[first:end:columns] = 0
                changed |= _flow(beneath, own, ahead[first + columns : min(size, end + columns)])
                changed |= _move(
                    membership[first:], own, across[first:], down[first:], beneath, costs[first:end]
                )
                if changed:
                    due_until[strip : strip + 3] = step + 1


@compiled()
def _solve_band(
    cost: np.ndarray, places: np.ndarray, columns: int, steps: int, membership: np.ndarray
) -> np.ndarray:
    """Solves as `_solve_grid` does, on just the pixels at these rising places.

    They are packed together so that the loops stay long.
    """
    size, later = len(places), 0
    # Where a pixel has none below it, it stands in itself, so nothing flows; `down[size]` stays 0.
    below, above = np.arange(size).astype(np.uint32), np.full(size, size, np.uint32)
    for i in range(size):
        while later < size - 1 and places[later] < places[i] + columns:
            later += 1
        if places[later] == places[i] + columns:
            below[i], above[later] = later, i
    cut = np.flatnonzero((places[1:] > places[:-1] + 1) | (places[1:] % columns == 0)) + 1
    across, down = np.zeros(size + 1, np.float32), np.zeros(size + 1, np.float32)
    ahead, fetched = membership.copy(), np.empty_like(membership)
    for _ in range(steps):
        _flow(across[1:], ahead, ahead[1:])
        for i in cut:
            across[i] = 0
        for i in range(size):
            fetched[i] = ahead[below[i]]
        _flow(down, ahead, fetched)
        for i in range(size):
            fetched[i] = down[above[i]]
        _move(membership, ahead, across, fetched, down, cost)
    return membership


@compiled()
def _flow(flows: np.ndarray, here: np.ndarray, there: np.ndarray) -> bool:
    """The dual step; whether it changed anything."""
    changed = False
    for i in range(len(there)):
        new = _clamped(flows[i] + DUAL_STEP * (there[i] - here[i]), np.float32(-1), np.float32(1))
        changed |= new != flows[i]
        flows[i] = new
    return changed


@compiled()
def _move(
    membership: np.ndarray,
    ahead: np.ndarray,
    across: np.ndarray,
    from_above: np.ndarray,
    to_below: np.ndarray,
    cost: np.ndarray,
) -> bool:
    """The primal step; whether it changed anything."""
    changed = False
    for i in range(len(cost)):
        old, pull = membership[i], across[i + 1] - across[i] + to_below[i] - from_above[i] - cost[i]
        new = _clamped(old + PRIMAL_STEP * pull, np.float32(0), np.float32(1))
        changed |= (new != old) | (ahead[i] != old)
        ahead[i], membership[i] = new + new - old, new
    return changed


@compiled()
def _clamped(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    """Clamps a value to a range. Unlike `min` and `max`, each comparison is one instruction."""
    value = value if value > low else low
    return value if value < high else high
