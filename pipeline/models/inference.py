"""What every family of recipes has in common. Training runs these same steps."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from ...protocols.recipes import NOVELTY_COMPONENTS
from .bands import Band

Arrays = Mapping[str, np.ndarray]


class Prediction(NamedTuple):
    probabilities: np.ndarray
    best: np.ndarray
    """The position of each pixel's class."""
    valid: np.ndarray
    """Where those mean anything."""


class Reader(Protocol):
    """Sums one image's bands into planes, as they arrive."""

    @property
    def complete(self) -> bool: ...

    def add(self, band: Band) -> None: ...

    def planes(self) -> np.ndarray: ...


class Predictor(Protocol):
    """Runs one checkpoint."""

    plane_count: int

    def prepare(self, pixels: int) -> None:
        """Does beforehand whatever makes a map of this size faster."""

    def reader(self, shape: tuple[int, ...]) -> Reader: ...

    def predict(self, planes: np.ndarray, seen: np.ndarray) -> Prediction:
        """Uses up `planes`."""
        ...


def novelty_measures(planes: np.ndarray) -> list[np.ndarray]:
    """The training spectra's leading components, and the squared length of what they leave unexplained."""
    components = planes[:NOVELTY_COMPONENTS]
    return [*components, planes[-1] - np.einsum("i...,i...->...", components, components)]


def familiar(planes: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Where the spectrum is like some in training."""
    inside = np.ones(planes.shape[1:], bool)
    for measure, (low, high) in zip(novelty_measures(planes), arrays["novelty_limits"], strict=True):
        inside &= measure >= low
        inside &= measure <= high
    return inside


def best_class(scores: np.ndarray) -> np.ndarray:
    """`argmax` over the first axis, several times faster for a few large planes."""
    best, highest = np.zeros(scores.shape[1:], np.uint8), scores[0].copy()
    for position in range(1, len(scores)):
        np.maximum(best, (scores[position] > highest) * np.uint8(position), out=best)
        np.maximum(highest, scores[position], out=highest)
    return best


def to_probabilities(scores: np.ndarray, calibration: Arrays) -> np.ndarray:
    """The calibrated softmax over the first axis, in place."""
    scores *= calibration["sharpness"][0]
    scores += calibration["class_offsets"].reshape(-1, *[1] * (scores.ndim - 1))
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, -30, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores


def read(reader: Reader, bands: np.ndarray) -> np.ndarray:
    """The planes of bands that are all at hand."""
    for position, values in enumerate(bands):
        reader.add(Band(position, values, ((position, 1.0),)))
    return reader.planes()
