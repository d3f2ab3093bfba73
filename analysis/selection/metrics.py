"""Sensitivity, specificity and AUC of held-out cases, with intervals from resampling subjects."""

import numpy as np

from ..metrics import not_certain

RESAMPLES = 1000
NAMES = ("sensitivity", "specificity", "auc")


def figures(truth: np.ndarray, called: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """`truth` and `called` are true for positive cases; `scores` are higher for those."""
    ranks = np.unique(scores, return_inverse=True)[1]
    return dict(zip(NAMES, _weighted(truth, called, ranks, np.ones(len(truth))), strict=True))


def intervals(
    truth: np.ndarray, called: np.ndarray, scores: np.ndarray, groups: np.ndarray, seed: int = 0
) -> dict[str, tuple[float, float]]:
    """The central 95 % of each figure, when subjects are drawn with replacement."""
    rng = np.random.default_rng(seed)
    ranks, subjects = (np.unique(each, return_inverse=True)[1] for each in (scores, groups))
    count, drawn = subjects.max() + 1, []
    for _ in range(RESAMPLES):
        weights = np.bincount(rng.integers(count, size=count), minlength=count)[subjects]
        if weights[truth].any() and weights[~truth].any():
            drawn.append(_weighted(truth, called, ranks, weights))
    bounds = np.percentile(drawn, (2.5, 97.5), axis=0).T.tolist()
    positives, negatives = (len(set(subjects[side])) for side in (truth, ~truth))
    counts = positives, negatives, min(positives, negatives)
    return {
        name: not_certain(low, high, count)
        for name, (low, high), count in zip(NAMES, bounds, counts, strict=True)
    }


def _weighted(truth: np.ndarray, called: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> list[float]:
    positive, negative = weights * truth, weights * ~truth
    negatives_at = np.bincount(ranks, negative)
    outranked = (negatives_at.cumsum() - negatives_at / 2)[ranks]
    return [
        float(positive @ called / positive.sum()),
        float(negative @ ~called / negative.sum()),
        float(positive @ outranked / (positive.sum() * negative.sum())),
    ]
