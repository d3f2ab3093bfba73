"""How a subject moves: drift, breathing and jumps, as a function of time and a seed."""

import math
from collections.abc import Sequence

import numpy as np

# Lengths are pixels of a field this wide, and scale with the field.
_FULL_WIDTH = 1392
JUMP_PX = 20.0
_JUMP_INTERVAL_S = (2.5, 6.0)


class Motion:
    def __init__(self, shape: tuple[int, int], seed: int | Sequence[int]) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._scale = max(shape) / _FULL_WIDTH
        self._centre = (np.array(shape[::-1]) - 1) / 2
        # Each state is x and y in pixels, a rotation in radians, and a stretch along x and along y.
        self._drift = np.array([9, 9, 0.005, 0.001, 0.001]) * rng.uniform(0.5, 1, 5)
        self._drift_period_s = rng.uniform(35, 90, 5)
        self._drift_phase = rng.uniform(0, 2 * np.pi, 5)
        self._breath = np.array([2.5, 6, 0.001, 0.002, 0.005]) * rng.uniform(0.6, 1, 5)
        self._breath[:3] *= rng.choice([-1, 1], 3)
        self._breath_period_s = rng.uniform(2.0, 4.0)
        self._breath_phase = rng.uniform(0, np.pi)
        self._jumps = [(-math.inf, np.zeros(5))]
        self._next_jump_s = rng.uniform(0.8, 2.5)

    def pose(self, seconds: float) -> np.ndarray:
        """The 2x3 matrix that takes a point's x, y at time 0 to its x, y now."""
        x, y, angle, stretch_x, stretch_y = self._smooth(seconds) - self._smooth(0) + self._jumped(seconds)
        cos, sin = math.cos(angle), math.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]]) * [1 + stretch_x, 1 + stretch_y]
        shift = self._centre - linear @ self._centre + self._scale * np.array([x, y])
        return np.column_stack([linear, shift])

    def _smooth(self, seconds: float) -> np.ndarray:
        drift = self._drift * np.sin(2 * np.pi * seconds / self._drift_period_s + self._drift_phase)
        breath = math.sin(np.pi * seconds / self._breath_period_s + self._breath_phase) ** 4
        return drift + self._breath * breath

    def _jumped(self, seconds: float) -> np.ndarray:
        while self._next_jump_s <= seconds:
            x, y = self._jumps[-1][1][:2]
            # Later jumps head roughly back, so that the subject stays in view however long the scan.
            spread = 1.1 if x or y else np.pi
            heading = math.atan2(-y, -x) + self._rng.uniform(-spread, spread)
            x, y = x + JUMP_PX * math.cos(heading), y + JUMP_PX * math.sin(heading)
            self._jumps.append((self._next_jump_s, np.array([x, y, self._rng.normal(0, 0.003), 0, 0])))
            self._next_jump_s += self._rng.uniform(*_JUMP_INTERVAL_S)
        return next(state for since, state in reversed(self._jumps) if since <= seconds)
