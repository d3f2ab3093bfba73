"""NumPy's .npy arrays."""

from pathlib import Path

import numpy as np

from .source import ArraySource, Hints, mapped, settle_axes


def read(path: Path, hints: Hints) -> ArraySource:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    axes = settle_axes(path, array.shape, hints, None)
    order = slice(None, None, 1 if array.flags.c_contiguous else -1)
    shape = array.shape[order]
    return ArraySource(shape, axes[order], array.dtype, mapped(path, shape, array.dtype, array.offset))
