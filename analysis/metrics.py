"""Scores a map against the truth, where unclassified is always an error, and gives confidence intervals."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    """Enlarges a plane of a reduced map, with each cell repeated over the pixels that it covers."""
    if plane.shape != tuple(-(-size // reduction) for size in shape):
        raise InputError(f"A map of {plane.shape} does not fit an image of {shape} (rows, columns).")
    return plane.repeat(reduction, axis=0).repeat(reduction, axis=1)[: shape[0], : shape[1]]


def score(
    class_map: ClassMap | np.ndarray,
    truth: np.ndarray,
    positive: int | Collection[int],
    ignore: np.ndarray | None = None,
) -> Scores:
    """Compares a map with the truth, pixel by pixel. Rates are fractions from 0 to 1.

    Args:
        class_map: What `classify` gave, or rows and columns of classes.
        truth: The true classes; pixels that are 0 do not count.
        positive: The class or classes to find.
        ignore: True for other pixels that do not count.
    """
    if isinstance(class_map, ClassMap):
        labels = at_full_size(class_map.labels, class_map.header.reduction, truth.shape)
    else:
        labels = at_full_size(class_map, 1, truth.shape)
    counted = truth != 0 if ignore is None else (truth != 0) & ~ignore.astype(bool)
    labels, truth = labels[counted], truth[counted]
    wanted = list(positive) if isinstance(positive, Collection) else [positive]
    classes = np.setdiff1d(np.union1d(truth, labels), [0])
    found = rates(confusion_of(truth, labels, classes.tolist()), np.isin(classes, wanted))
    del found["f_score"]
    return Scores(**{name: None if np.isnan(x) else float(x) for name, x in found.items()}, pixels=truth.size)


def confusion_of(truth: np.ndarray, called: np.ndarray, classes: Sequence[int]) -> np.ndarray:
    """Counts pixels by true and predicted class, in rising order; the last column is for the unclassified."""
    count = len(classes)
    column = np.where(called == 0, count, np.searchsorted(classes, called))
    cells = np.searchsorted(classes, truth) * (count + 1) + column
    return np.bincount(cells, minlength=count * (count + 1)).reshape(count, count + 1)


def rates(confusion: np.ndarray, positive: np.ndarray) -> dict[str, np.ndarray]:
    """Computes the rates of one or many confusion matrices; `positive` is true for the positive classes."""
    called = confusion[..., :-1]
    hits, rejections = (called[..., own, :][..., own].sum(axis=(-2, -1)) for own in (positive, ~positive))
    actual, found = confusion[..., positive, :].sum(axis=(-2, -1)), called[..., positive].sum(axis=(-2, -1))
    total = confusion.sum(axis=(-2, -1))
    overlap = ratio(2 * hits, actual + found)
    return {
        "sensitivity": ratio(hits, actual),
        "specificity": ratio(rejections, total - actual),
        "precision": ratio(hits, found),
        "f_score": overlap,
        "dice": overlap,
        "accuracy": ratio(np.trace(called, axis1=-2, axis2=-1), total),
        "unclassified": ratio(confusion[..., -1].sum(axis=-1), total),
    }


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divides `part` by `whole`; NaN where there is nothing to take a fraction of."""
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), np.nan)


class Estimate(NamedTuple):
    """A metric with its 95 % confidence interval. NaN stands for whatever is not defined."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        """Takes the percentile interval of a metric's value under each of `subject_weights`."""
        resampled = values[1:][~np.isnan(values[1:])]
        low, high = np.percentile(resampled, (2.5, 97.5)).tolist() if resampled.size else (np.nan, np.nan)
        return cls(float(values[0]), low, high)

    def widened(self, subjects: int) -> "Estimate":
        """Uses the binomial bound where every subject is right, or wrong, so resampling finds no spread."""
        least = 0.025 ** (1 / max(subjects, 1))
        if self.low >= 1 - 1e-9:
            return self._replace(low=least)
        return self._replace(high=1 - least) if self.high <= 1e-9 else self


def subject_weights(subjects: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Yields how often each subject counts: first once each, then as drawn with replacement."""
    yield np.ones(subjects)
    rng, chances = np.random.default_rng(seed), np.full(subjects, 1 / subjects)
    yield from (rng.multinomial(subjects, chances) for _ in range(resamples))


def concordant_pairs(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Counts the pairs whose positive scores higher, and half the ties: the AUC times all pairs.

    Both are histograms by rising score. Given rows of them, it pairs each positive row with each negative.
    """
    return positives @ (negatives.cumsum(axis=-1) - negatives / 2).T
