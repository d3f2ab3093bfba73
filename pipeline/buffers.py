"""Memory for the frames that a stage gives."""

import weakref
from collections import deque

import numpy as np


class FramePool:
    """Gives float32 frames, reusing a frame's memory once nothing refers to it, or to any view of it.

    Faulting in fresh pages costs more than calibrating the frame that goes into them.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._free: deque[bytearray] = deque(maxlen=16)

    def take(self) -> np.ndarray:
        memory = self._free.pop() if self._free else bytearray(4 * self._shape[0] * self._shape[1])
        pixels = np.ndarray(self._shape, np.float32, buffer=memory)
        weakref.finalize(pixels, self._free.append, memory)
        return pixels


def kernel_input(pixels: np.ndarray, dtype: type[np.generic] = np.float32) -> np.ndarray:
    """A contiguous read-only view, so that stored, received and fresh frames share one compiled kernel."""
    with np.errstate(over="ignore"):
        view = np.ascontiguousarray(pixels, dtype).view()
    view.flags.writeable = False
    return view
