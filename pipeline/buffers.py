"""Memory for the frames that a stage gives."""

import weakref
from collections import deque

import numpy as np


class FramePool:
    """Gives float32 frames, reusing a frame's memory once nothing refers to it, or to any view of it.

    Faulting in fresh pages costs more than calibrating the frame that goes into them.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._free: deque[np.ndarray] = deque(maxlen=16)

    def take(self) -> np.ndarray:
        # numpy asks for huge pages. Behind a memoryview, every view keeps `lease` alive, not just `memory`.
        memory = self._free.pop() if self._free else np.empty(self._shape, np.float32)
        lease = np.frombuffer(memory.data, np.float32)
        weakref.finalize(lease, self._free.append, memory)
        return lease.reshape(self._shape)


def kernel_input(pixels: np.ndarray, dtype: type[np.generic] = np.float32) -> np.ndarray:
    """A contiguous read-only view, so that stored, received and fresh frames share one compiled kernel."""
    with np.errstate(over="ignore"):
        view = np.ascontiguousarray(pixels, dtype).view()
    view.flags.writeable = False
    return view
