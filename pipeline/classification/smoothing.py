"""Smoothing that stops at edges: a recursive filter, whose cost does not depend on its reach."""

import math
from itertools import product

import cv2
import numpy as np

from ..compute.kernels import compiled
from ..compute.parallel import in_halves


class EdgeSmoother:
    """Nothing flows across a large step in the guide's planes, nor to or from a pixel that is not valid."""

    def __init__(self, guide: np.ndarray, weights: np.ndarray, valid: np.ndarray) -> None:
        self._across = _links(guide, weights, valid, np.s_[:, 1:], np.s_[:, :-1])
        self._down = _links(guide, weights, valid, np.s_[1:], np.s_[:-1])

    def smooth(self, planes: np.ndarray, reach_px: float) -> None:
        """Smooths in place. On even ground, `reach_px` is the filter's standard deviation."""
        # A second, shorter round removes the streaks that the first leaves.
        shares = (0.9, 0.45) if reach_px else ()
        decays = [np.float32(math.exp(-math.sqrt(2) / (reach_px * share))) for share in shares]

        def work(own: slice) -> None:
            for plane, decay in product(planes[own], decays):
                _filter(plane, self._across, self._down, decay)

        in_halves(work, len(planes), planes[0].size)


def _links(
    guide: np.ndarray,
    weights: np.ndarray,
    valid: np.ndarray,
    after: tuple[slice, slice] | slice,
    before: tuple[slice, slice] | slice,
) -> np.ndarray:
    """How firmly each pixel is tied to the next, from 0 to 1."""
    exponent = np.zeros(valid[after].shape, np.float32)
    if exponent.size == 0:
        return exponent
    step = np.empty_like(exponent)
    for plane, weight in zip(guide, weights, strict=True):
        if weight:
            np.subtract(plane[after], plane[before], out=step)
            cv2.scaleAdd(np.square(step, out=step), -float(weight), exponent, dst=exponent)
    # The bound keeps slow subnormal numbers out of the filter.
    np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)
    exponent[~(valid[after] & valid[before])] = 0
    return exponent


@compiled()
def _filter(plane: np.ndarray, across: np.ndarray, down: np.ndarray, decay: np.float32) -> None:
    rows, columns = plane.shape
    # Two rows at a time, since each step must wait for the one before it.
    for y in range(0, rows, 2):
        z = min(y + 1, rows - 1)
        upper, lower = plane[y, 0], plane[z, 0]
        for x in range(1, columns):
            a, b = plane[y, x], plane[z, x]
            p, q = decay * across[y, x - 1], decay * across[z, x - 1]
            upper, lower = (a - p * a) + p * upper, (b - q * b) + q * lower
            plane[y, x], plane[z, x] = upper, lower
        for x in range(columns - 2, -1, -1):
            a, b = plane[y, x], plane[z, x]
            p, q = decay * across[y, x], decay * across[z, x]
            upper, lower = (a - p * a) + p * upper, (b - q * b) + q * lower
            plane[y, x], plane[z, x] = upper, lower
    for turn in range(2 * (rows - 1)):
        link = turn if turn < rows - 1 else 2 * rows - 3 - turn
        target = plane[link + 1 if turn < rows - 1 else link]
        source = plane[link if turn < rows - 1 else link + 1]
        ties = down[link]
        for x in range(columns):
            target[x] += decay * ties[x] * (source[x] - target[x])
