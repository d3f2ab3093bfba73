"""The AUC of weighted cases, and confidence intervals from resampling subjects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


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
