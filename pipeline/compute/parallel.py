"""Shares a pass over a large frame with a second core. The result is the same, bit for bit."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Below this, waking a thread costs more than it saves.
LEAST_PIXELS = 500_000

_other_core = ThreadPoolExecutor(1, "second core")


def in_halves(work: Callable[[slice], object], length: int, pixels: int) -> None:
    """Calls `work` on slices that together cover `length`. It must release the GIL to gain anything."""
    if pixels < LEAST_PIXELS:
        work(slice(0, length))
        return
    first, second = slice(0, length // 2), slice(length // 2, length)
    shared = _other_core.submit(work, second)
    work(first)
    # If that core is busy, as with the camera, it is not waited for.
    if shared.cancel():
        work(second)
    else:
        shared.result()
