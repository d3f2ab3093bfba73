"""How well a map agrees with the truth. An unclassified pixel is always an error."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..protocols.errors import InputError
from ..protocols.frames import ClassMap


@dataclass(frozen=True, slots=True)
class Scores:
    """Fractions of the labelled pixels; None where there is nothing to take a fraction of."""

    sensitivity: float | None
    specificity: float | None
    precision: float | None
    dice: float | None
    accuracy: float | None
    """The share given exactly their own class."""
    unclassified: float | None
    pixels: int


def at_full_size(plane: np.ndarray, reduction: int, shape: tuple[int, ...]) -> np.ndarray:
    """A plane of a reduced map, with each cell repeated over the pixels that it covers."""
    if plane.shape != tuple(-(-size // reduction) for size in shape):
        raise InputError(f"A map of {plane.shape} does not fit an image of {shape} (rows, columns).")
    return plane.repeat(reduction, axis=0).repeat(reduction, axis=1)[: shape[0], : shape[1]]


def score(
    class_map: ClassMap | np.ndarray,
    truth: np.ndarray,
    positive: int | Collection[int],
    ignore: np.ndarray | None = None,
) -> Scores:
    """`positive` is the class or classes to find. Pixels that are ignored, or 0 in `truth`, do not count."""
    if isinstance(class_map, ClassMap):
        labels = at_full_size(class_map.labels, class_map.header.reduction, truth.shape)
    else:
        labels = at_full_size(class_map, 1, truth.shape)
    counted = truth != 0 if ignore is None else (truth != 0) & ~ignore.astype(bool)
    labels, truth = labels[counted], truth[counted]
    wanted = list(positive) if isinstance(positive, Collection) else [positive]
    actual, found = np.isin(truth, wanted), np.isin(labels, wanted)
    hits = (actual & found).sum()
    return Scores(
        sensitivity=_fraction(hits, actual.sum()),
        specificity=_fraction((~actual & ~found & (labels != 0)).sum(), (~actual).sum()),
        precision=_fraction(hits, found.sum()),
        dice=_fraction(2 * hits, actual.sum() + found.sum()),
        accuracy=_fraction((labels == truth).sum(), truth.size),
        unclassified=_fraction((labels == 0).sum(), truth.size),
        pixels=truth.size,
    )


def _fraction(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
