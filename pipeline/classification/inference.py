"""The steps that every pixel model has in common. Training runs these same steps."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from ...protocols.models.hyperparameters import NOVELTY_COMPONENTS
from ..compute.buffers import kernel_input
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from .bands import Band

Arrays = Mapping[str, np.ndarray]
# Pixels that go through several of numpy's steps together, and so stay in the processor's cache.
CHUNK = 2**15


class Prediction(NamedTuple):
    probabilities: np.ndarray
    best: np.ndarray
    """The position of each pixel's class."""
    valid: np.ndarray
    """Where those mean anything."""


class Reader(Protocol):
    """Sums one image's bands into planes, as they arrive."""

    def add(self, band: Band) -> None: ...

    def planes(self) -> np.ndarray: ...


def novelty_measures(planes: np.ndarray) -> list[np.ndarray]:
    """The training spectra's leading components, and the squared length of what they leave unexplained."""
    components = planes[:NOVELTY_COMPONENTS]
    return [*components, planes[-1] - np.einsum("i...,i...->...", components, components)]


def familiar(planes: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Where the spectrum is like some in training."""
    inside = np.empty(planes.shape[1:], bool)
    a, b, c, energy = (kernel_input(planes[row]).reshape(-1) for row in (*range(NOVELTY_COMPONENTS), -1))
    _within(a, b, c, energy, kernel_input(arrays["novelty_limits"]), inside.reshape(-1))
    return inside


@compiled()
def _within(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, energy: np.ndarray, limits: np.ndarray, inside: np.ndarray
) -> None:
    """Holds the `novelty_measures` against their limits in one pass."""
    low_a, low_b, low_c, low = limits[0, 0], limits[1, 0], limits[2, 0], limits[3, 0]
    high_a, high_b, high_c, high = limits[0, 1], limits[1, 1], limits[2, 1], limits[3, 1]
    for i in range(inside.size):
        rest = energy[i] - (a[i] * a[i] + b[i] * b[i] + c[i] * c[i])
        above = (a[i] >= low_a) & (b[i] >= low_b) & (c[i] >= low_c) & (rest >= low)
        inside[i] = above & (a[i] <= high_a) & (b[i] <= high_b) & (c[i] <= high_c) & (rest <= high)


def best_class(scores: np.ndarray) -> np.ndarray:
    """`argmax` over the first axis, several times faster for a few large planes."""
    best, highest = np.zeros(scores.shape[1:], np.uint8), scores[0].copy()
    for position in range(1, len(scores)):
        np.maximum(best, (scores[position] > highest) * np.uint8(position), out=best)
        np.maximum(highest, scores[position], out=highest)
    return best


def labels_of(best: np.ndarray, valid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each pixel's class value, and 0 where it is not valid. Faster than `take`, which widens its indices."""
    labels = np.zeros(best.shape, values.dtype)
    for position, value in enumerate(values):
        labels += ((best == position) & valid).view(np.uint8) * value
    return labels


def to_probabilities(scores: np.ndarray, calibration: Arrays) -> np.ndarray:
    """The calibrated softmax over the first axis, in place."""
    sharpness, offsets = calibration["sharpness"][0], calibration["class_offsets"]
    if len(scores) == 2 and scores.dtype == np.float32 and scores.flags.c_contiguous:
        first, second = scores.reshape(2, -1)
        terms = np.float32(sharpness), np.float32(offsets[1] - offsets[0])
        in_halves(lambda part: _logistic(first[part], second[part], *terms), len(first), len(first))
        return scores
    for rows in row_chunks(scores.shape[1:]):
        part = scores[:, rows]
        part *= sharpness
        part += offsets.reshape(-1, *[1] * (part.ndim - 1))
        part -= part.max(axis=0)
        np.exp(np.maximum(part, -30, out=part), out=part)
        part /= part.sum(axis=0)
    return scores


@compiled(error_model="numpy")
def _logistic(first: np.ndarray, second: np.ndarray, sharpness: np.float32, offset: np.float32) -> None:
    """The softmax of two classes, in one pass."""
    one, limit = np.float32(1), np.float32(30)
    for i in range(len(first)):
        lead = (second[i] - first[i]) * sharpness + offset
        odds = decayed(limit if lead > limit else -limit if lead < -limit else lead)
        share = one / (odds + one)
        first[i], second[i] = odds * share, share


@compiled(inline="always")
def decayed(value: np.float32) -> np.float32:
    """exp(-value), for values within 80: a power of two times a series, which vectorises."""
    power = value * np.float32(-1.4426950408889634)
    whole = np.floor(power + np.float32(0.5))
    x = (power - whole) * np.float32(0.6931471805599453)
    tail = np.float32(1 / 6) + x * (np.float32(1 / 24) + x * (np.float32(1 / 120) + x * np.float32(1 / 720)))
    scale = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return (np.float32(1) + x * (np.float32(1) + x * (np.float32(0.5) + x * tail))) * scale


def row_chunks(shape: tuple[int, ...]) -> Iterator[slice]:
    step = max(1, CHUNK // max(1, math.prod(shape[1:])))
    return (slice(start, start + step) for start in range(0, shape[0], step))


def read(reader: Reader, bands: np.ndarray) -> np.ndarray:
    """The planes of bands that are all at hand."""
    for position, values in enumerate(bands):
        reader.add(Band(position, values, ((position, 1.0),)))
    return reader.planes()
