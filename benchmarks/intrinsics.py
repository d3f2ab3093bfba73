"""Each piece of hand-written LLVM IR beside the plain loop, by the CPU time of the step that uses it."""

import time
from collections.abc import Callable
from itertools import cycle
from types import FunctionType
from typing import Any

import numba
import numpy as np

from bandloom.pipeline.classification import projection
from bandloom.pipeline.registration import patches, warp
from benchmarks.rows import Row

SHAPE = (1040, 1392)
PLANES, BLOCK = 13, 512
# A cache would not tell the two versions of a kernel apart.
uncached = numba.njit(error_model="numpy")  # noqa: TID251


def measure() -> list[Row]:
    rng = np.random.default_rng(0)
    frames, out = rng.random((16, *SHAPE), np.float32), np.empty(SHAPE, np.float32)
    sources, turn = cycle(frames), np.radians(0.5)
    transform = np.array([[np.cos(turn), -np.sin(turn), 3.3], [np.sin(turn), np.cos(turn), 2.2], [0, 0, 1]])
    batch, weights = tuple(frames[:8].reshape(8, -1)), rng.random((PLANES, 8), np.float32)
    planes = np.zeros((PLANES, out.size), np.float32)
    keys, work = rng.random((4, 150, patches.AREA), np.float32), patches.workspace(3)
    return [
        _race(
            "prefetch",
            lambda kernel: kernel(next(sources), transform, out, 0, len(out)),
            warp._bilinear,
            _rebuilt(warp._bilinear, prefetch=uncached(lambda pixels, row, column: None)),
            "warping a band that has turned by half a degree",
        ),
        _race(
            "batch adder",
            lambda kernel: kernel(batch, weights[0], weights, planes, 0, out.size),
            projection._accumulate,
            _plain_accumulate,
            f"projecting 8 bands onto {PLANES} planes",
        ),
        _race(
            "masked dot",
            lambda kernel: kernel(keys[0], keys[1:], work, np.zeros((150, patches.COLUMNS))),
            patches.compare,
            _rebuilt(patches.compare, _dot=_plain_dot, _remove=_rebuilt(patches._remove, _dot=_plain_dot)),
            "one of a band's registration steps, in a fixed order of sums",
        ),
    ]


def _race(name: str, step: Callable[[Any], object], ours: Any, plain: Any, note: str) -> Row:
    times = np.empty((10, 2))
    for row in times:
        for place, kernel in enumerate((ours, plain)):
            step(kernel)
            # Long enough for Windows' coarse clock of CPU time.
            start, count = time.thread_time(), 0
            while (spent := time.thread_time() - start) < 0.1:
                step(kernel)
                count += 1
            row[place] = 1000 * spent / count
    ours_ms, plain_ms = np.median(times, axis=0).tolist()
    return Row(f"intrinsics: {name}", ours_ms, plain_ms, "ms", 1.3, note)


def _rebuilt(kernel: Any, **replaced: Any) -> Any:
    function = kernel.py_func
    return uncached(FunctionType(function.__code__, function.__globals__ | replaced))


@uncached
def _plain_dot(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(patches.AREA):
        total += first[i] * second[i] * mask[i]
    return total


@uncached
def _plain_accumulate(
    values: Any, means: np.ndarray, weights: np.ndarray, planes: np.ndarray, first: int, end: int
) -> None:
    v = np.empty((8, BLOCK), np.float32)
    for start in range(first, end, BLOCK):
        size = min(BLOCK, end - start)
        for slot in range(8):
            source, mean = values[slot][start:], means[slot]
            for x in range(size):
                v[slot, x] = source[x] - mean
        for plane in range(len(planes)):
            for slot in range(8 if plane == len(planes) - 1 else 0):
                for x in range(size):
                    v[slot, x] *= v[slot, x]
            target, (a, b, c, d, e, f, g, h) = planes[plane, start:], weights[plane]
            for x in range(size):
                half = (a * v[0, x] + b * v[1, x]) + (c * v[2, x] + d * v[3, x])
                target[x] += half + ((e * v[4, x] + f * v[5, x]) + (g * v[6, x] + h * v[7, x]))
