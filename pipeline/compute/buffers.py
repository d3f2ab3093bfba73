"""Memory for the frames that a stage gives."""

import weakref
from collections import deque

import numpy as np

HUGE_PIXELS = 4_000_000


class FramePool:
    """Gives float32 frames, reusing a frame's memory once nothing refers to it, or to any view of it.

    Faulting in fresh pages costs more than calibrating the frame that goes into them.
    """

    def __init__(self, shape: tuple[int, ...], frames: float = np.inf) -> None:
        """Makes an empty pool.

        Told how many `frames` it will give, it frees huge ones before the last, to make room for a map.
        """
        self._shape, self._left = shape, frames if np.prod(shape) > HUGE_PIXELS else np.inf
        self._free: deque[np.ndarray] = deque(maxlen=16)

    def take(self) -> np.ndarray:
        # numpy asks for huge pages. Behind a memoryview, every view keeps `lease` alive, not just `memory`.
        memory = self._free.pop() if self._free else np.empty(self._shape, np.float32)
        self._left -= 1
        while len(self._free) > max(0, self._left):
            self._free.pop()
        lease = np.frombuffer(memory.data, np.float32)
        weakref.finalize(lease, _give_back, weakref.ref(self), memory)
        return lease.reshape(self._shape)


def _give_back(owner: "weakref.ref[FramePool]", memory: np.ndarray) -> None:
    if (pool := owner()) and len(pool._free) < pool._left:
        pool._free.append(memory)


def kernel_input(pixels: np.ndarray, dtype: type[np.generic] = np.float32) -> np.ndarray:
    """A contiguous read-only view, so that stored, received and fresh frames share one compiled kernel."""
    if pixels.dtype != dtype:
        with np.errstate(over="ignore"):
            pixels = pixels.astype(dtype, order="C")
    view = np.ascontiguousarray(pixels).view()
    view.flags.writeable = False
    return view
