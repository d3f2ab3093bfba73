"""The pixels of an outline."""

from typing import NamedTuple

import numpy as np

from ...protocols.scan import Region


class Patch(NamedTuple):
    window: tuple[slice, slice]
    inside: np.ndarray


def patch_of(region: Region, shape: tuple[int, ...]) -> Patch:
    """Those whose centres, at whole x and y, lie inside it by the even-odd rule."""
    corners = np.array(region.outline).clip(-1e9, 1e9)
    bounds = np.ceil([corners.min(axis=0), corners.max(axis=0)]).clip(0, shape[::-1])
    (left, top), (right, bottom) = bounds.astype(int).tolist()
    # Every edge runs downwards, so that one which is walked there and back cancels exactly.
    edges = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
    (x0, y0), (x1, y1) = np.where(edges[:, :1, 1:] > edges[:, 1:, 1:], edges[:, ::-1], edges).transpose(
        1, 2, 0
    )
    first, end = np.ceil([y0, y1]).clip(top, bottom).astype(int)
    counts = end - first
    edge = np.repeat(np.arange(len(edges)), counts)
    row = first[edge] + np.arange(len(edge)) - (counts.cumsum() - counts)[edge]
    x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.add.at(crossings, (row - top, np.ceil(x).clip(left, right).astype(int) - left), 1)
    inside = crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] % 2 == 1
    return Patch((slice(top, bottom), slice(left, right)), inside)
