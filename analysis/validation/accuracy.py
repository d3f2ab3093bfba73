"""The balanced accuracy that training states and that `evaluate` reports, with its interval."""

from typing import Any

import numpy as np
from scipy import special

from ..metrics import Estimate, ratio

# Neighbouring pixels are alike: one class of one subject counts as no more independent cases than this.
MOST_CASES = 50


def balanced_accuracy(recalls: np.ndarray, counts: np.ndarray) -> Estimate:
    """Gives the mean over classes of the mean over subjects; NaN if a class is in none.

    Both arrays are subjects by classes: the share found, and of how many pixels or regions. The interval is
    Clopper and Pearson's, for the effective number of cases that the spread between subjects gives.
    """
    recalls, counts = recalls[counts.any(axis=1)], counts[counts.any(axis=1)]
    present = counts > 0
    subjects, classes = present.shape
    if not present.any(axis=0).all():
        return Estimate(np.nan, np.nan, np.nan)
    shares = present / present.sum(axis=0) / classes
    means = classes * (shares * np.nan_to_num(recalls)).sum(axis=0)
    value = float(np.clip(means.mean(), 0, 1))
    if subjects < 2:
        return Estimate(value, 0.0, 1.0)
    variance = subjects * (shares * np.nan_to_num(recalls - means)).sum(axis=1).var(ddof=1)
    variance *= (special.stdtrit(subjects - 1, 0.975) / special.ndtri(0.975)) ** 2
    cases = 1 / np.nansum(ratio(shares**2, counts.clip(max=MOST_CASES)))
    if variance > 1e-12:
        cases = min(cases, value * (1 - value) / variance)
    right, wrong = cases * value, cases * (1 - value)
    low = special.betaincinv(right, wrong + 1, 0.025) if right > 0 else 0
    high = special.betaincinv(right + 1, wrong, 0.975) if wrong > 0 else 1
    return Estimate(value, float(low), float(high))


def stated(estimate: Estimate) -> dict[str, Any]:
    """Gives an estimate as the fields of a model's header."""
    value, low, high = (round(each, 4) for each in estimate)
    return {"accuracy": None} if np.isnan(value) else {"accuracy": value, "interval": (low, high)}
