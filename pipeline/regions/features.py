"""Finds the pixels of an outlined region, and its 98 features in a colour image."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import scipy.fft

from ...protocols.data.image import COLOURS
from ...protocols.models.regions import DISTANCES, FEATURES, NORMALISED, RINGS, TEXTURES
from ...protocols.scan import Region
from ..compute.kernels import compiled

LEVELS = 256
LUMINANCE = np.array([0.299, 0.587, 0.114])
LEAST_PIXELS = 50
# A region may lose this share of its pixels to clipping or the edge of the view, and twice that with the rim.
MOST_LOST = 0.25
# The grey levels reach this far above the image's 99th percentile, as those of a well-exposed photograph do.
HEADROOM = 1.4
_MEANS = [NORMALISED.index(name) for name in ("mean", *COLOURS)]
_COLOUR_MEANS = [FEATURES.index(name) for name in COLOURS]

Features = np.ndarray | str
"""In the order of `FEATURES`, NaN where undefined; or why there are none."""


class RegionMask(NamedTuple):
    window: tuple[slice, slice]
    inside: np.ndarray


def mask_of(region: Region, shape: tuple[int, ...]) -> RegionMask:
    """Finds the pixels whose centres, at whole x and y, lie inside it by the even-odd rule."""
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
    return RegionMask((slice(top, bottom), slice(left, right)), inside)


class Measures(NamedTuple):
    normalised: np.ndarray
    texture: np.ndarray


class ColourImage:
    """Red, green and blue planes, NaN where there is no true value."""

    def __init__(self, planes: Sequence[np.ndarray]) -> None:
        step = 1 + max(planes[0].shape) // 200
        sample = np.array([plane[::step, ::step] for plane in planes])
        finite = np.isfinite(sample).mean(axis=(1, 2))
        self._planes, self._lit = planes, finite >= finite.max() / 2
        self._weights = LUMINANCE[self._lit] / LUMINANCE[self._lit].sum()
        grey = np.tensordot(self._weights, sample[self._lit], 1)
        grey = grey[np.isfinite(grey)]
        self._top = HEADROOM * float(np.percentile(grey, 99)) if grey.size else 0.0
        self._rim = max(1, round(max(planes[0].shape) / 250))

    def features(self, regions: Sequence[RegionMask], normals: Sequence[RegionMask]) -> list[Features]:
        """Gives each region's features against the mean of the normal ones."""
        references = [self.measure(mask) for mask in normals]
        if not references:
            return ["has no normal region to be compared with"] * len(regions)
        for each in references:
            if isinstance(each, str):
                return [f"has a normal region that {each}"] * len(regions)
        normal = np.array([each[0] for each in references]).mean(axis=0)
        return [
            each if isinstance(each, str) else _compare(each, normal) for each in map(self.measure, regions)
        ]

    def measure(self, mask: RegionMask) -> Measures | str:
        area = mask.inside.sum()
        if area < LEAST_PIXELS:
            return f"covers fewer than {LEAST_PIXELS} of the scan's pixels"
        colours = np.array([plane[mask.window] for plane in self._planes], float)[self._lit]
        grey = np.tensordot(self._weights, colours, 1)
        lost = ~np.isfinite(grey)
        # Glare brightens the pixels around those that it clips.
        kept = mask.inside & ~cv2.dilate(lost.view(np.uint8), np.ones((2 * self._rim + 1,) * 2)).view(bool)
        if lost[mask.inside].mean() > MOST_LOST or kept.sum() < (1 - 2 * MOST_LOST) * area:
            return "is glare, clipped or out of view"
        values = grey[kept]
        if self._top <= 0 or values.mean() <= 0 or values.min() == values.max():
            return "is blank"
        levels = np.where(kept, (grey * (LEVELS / self._top)).clip(0, LEVELS - 1), -1).astype(np.int16)
        means = np.full(len(COLOURS), np.nan)
        means[self._lit] = colours[:, kept].mean(axis=1)
        ratios = _ratio(means[[0, 0, 1]], means[[1, 2, 2]])
        rings = frequency_shares(np.where(kept, grey - values.mean(), 0))
        return Measures(np.r_[first_order(values, levels[kept]), means, ratios, rings], texture(levels))


def lit_colours(features: np.ndarray) -> tuple[str, ...]:
    return tuple(name for name, at in zip(COLOURS, _COLOUR_MEANS, strict=True) if np.isfinite(features[at]))


def first_order(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    squares = centred * centred
    variance = squares.mean()
    shares = np.bincount(levels) / len(levels)
    entropy = -(shares[shares > 0] * np.log(shares[shares > 0])).sum()
    shape = (squares * centred).mean() / variance**1.5, (squares * squares).mean() / variance**2
    return np.array([values.mean(), np.sqrt(variance), entropy, variance, *shape])


def frequency_shares(centred: np.ndarray) -> np.ndarray:
    """Each ring's share of the Fourier amplitude, in even steps up to half a cycle a pixel."""
    rows, columns = (scipy.fft.fftfreq(size) for size in centred.shape)
    ring = (np.hypot(rows[:, None], columns) * 2 * RINGS).astype(int)
    sums = np.bincount(ring.ravel(), np.abs(np.asarray(scipy.fft.fft2(centred))).ravel(), RINGS)[:RINGS]
    return _ratio(sums, sums.sum())


def texture(levels: np.ndarray) -> np.ndarray:
    """Gives texture features of the symmetric co-occurrence matrices, averaged over four angles.

    Negative levels are left out.
    """
    counts = np.zeros((LEVELS, LEVELS), np.int32)
    offsets = [
        (d * down, d * across) for d in DISTANCES for down, across in ((0, 1), (1, 1), (1, 0), (1, -1))
    ]
    found = np.array([_co_occurrence(levels, *offset, counts) for offset in offsets])
    return found.reshape(len(DISTANCES), 4, len(TEXTURES)).mean(axis=1).ravel()


def warm_up() -> None:
    texture(np.zeros((2, 2), np.int16))


def _compare(region: Measures, normal: np.ndarray) -> np.ndarray:
    own = region.normalised
    total = (own + normal)[_MEANS]
    contrasts = _ratio((own - normal)[_MEANS], total), _ratio(own[_MEANS], total)
    return np.concatenate([*contrasts, own, own - normal, _ratio(own, normal), region.texture])


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole == 0, np.nan, whole)


@compiled(error_model="numpy")
def _co_occurrence(
    levels: np.ndarray, down: int, across: int, counts: np.ndarray
) -> tuple[float, float, float, float]:
    counts[:] = 0
    pairs = total = squares = products = energy = 0
    gaps = np.zeros(LEVELS, np.int64)
    for y in range(levels.shape[0] - down):
        for x in range(max(0, -across), levels.shape[1] - max(0, across)):
            first, second = np.int64(levels[y, x]), np.int64(levels[y + down, x + across])
            low, high = min(first, second), max(first, second)
            if low >= 0:
                # A pair counts in two cells, or twice in one; this is what that adds to their squares.
                energy += (2 * counts[low, high] + 1) * (4 if low == high else 2)
                counts[low, high] += 1
                gaps[high - low] += 1
                pairs += 1
                total += low + high
                squares += low * low + high * high
                products += low * high
    count = float(pairs)
    mean = total / (2 * count)
    variance = squares / (2 * count) - mean * mean
    correlation = (products / count - mean * mean) / variance if variance != 0 else 1.0
    homogeneity = 0.0
    for gap in range(LEVELS):
        homogeneity += float(gaps[gap]) / (1 + gap)
    return (
        float((squares - 2 * products) / count),
        float(correlation),
        float(energy / (4 * count**2)),
        homogeneity / count,
    )
