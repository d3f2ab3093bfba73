"""What faults do to the light on the subject, frame by frame. Benches and offline cubes share it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from .records import Fault

USUAL_AMOUNT = {"room_light": 1.0, "lamp_change": 1.1, "shadow": 0.1, "passing_shadow": 0.1, "distance": 1.1}
# How many frames a shadow takes to cross the view, unless its fault has a count.
CROSSING_FRAMES = 20


@dataclass
class Lighting:
    room: float = 0.0
    """The room's added light."""
    lamp_gains: dict[str, float] = field(default_factory=dict)
    distance: float = 1.0
    """From the lens and the lamps to the subject, over that of the white."""
    shadows: list[tuple[float, int, float | None]] = field(default_factory=list)
    """Each one's depth, its seed and, if it passes, how far across the view it has come."""

    @classmethod
    def of(cls, faults: Iterable[tuple[int, str, Fault]]) -> "Lighting":
        """Combines faults of light into one frame's lighting.

        Each fault comes after its age in frames, 1 in the first that it strikes, and its device.
        """
        now = cls()
        for age, device, fault in faults:
            if not 0 < age <= (fault.count or age):
                continue
            amount = USUAL_AMOUNT[fault.kind] if fault.amount is None else fault.amount
            share = min(age / fault.ramp, 1.0)
            if fault.kind == "room_light":
                now.room += share * amount
            elif fault.kind == "lamp_change":
                now.lamp_gains[device] = now.lamp_gains.get(device, 1.0) * (1 + share * (amount - 1))
            elif fault.kind == "distance":
                now.distance *= 1 + share * (amount - 1)
            else:
                across = (age - 0.5) / (fault.count or CROSSING_FRAMES)
                now.shadows.append((share * amount, fault.seed, None if fault.kind == "shadow" else across))
        return now

    def magnified(self, pose: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The subject's pose at this distance: it shrinks about the middle of the view."""
        if self.distance == 1:
            return pose
        middle = (np.array(shape[::-1]) - 1) / 2
        return np.column_stack([pose[:, :2] / self.distance, middle + (pose[:, 2] - middle) / self.distance])

    def share_of_light(self, shape: tuple[int, ...]) -> np.ndarray | float:
        """How much of the lamps' light reaches each pixel's part of the subject."""
        share = self.distance**-2
        y, x = (np.linspace(0, 1, side, dtype=np.float32) for side in shape)
        for depth, seed, across in self.shadows:
            rng = np.random.default_rng((seed, 0x5AD))
            (left, top), (width, height) = (
                rng.uniform(0.2, 0.8, 2).tolist(),
                rng.uniform((0.12, 0.25), (0.3, 0.5)).tolist(),
            )
            left = left if across is None else across * (1 + 3 * width) - 1.5 * width
            reach = np.square((x - left) / width) + np.square((y[:, None] - top) / height)
            share = share * (1 - depth * np.exp(-np.square(reach)))
        return share
