"""SMOTE (Chawla et al., 2002): balances two classes with points between neighbours of the rarer one."""

import numpy as np
from scipy.spatial.distance import cdist

NEIGHBOURS = 3


def balanced_sets(
    values: np.ndarray, positive: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sets, rows, bands, each beginning with the real rows; and the labels that all the sets share."""
    rare_class = bool(2 * positive.sum() < len(positive))
    rare = values[positive == rare_class]
    needed = len(values) - 2 * len(rare)
    distances = cdist(rare, rare)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1)[:, : max(min(NEIGHBOURS, len(rare) - 1), 1)]
    starts = np.array([np.resize(rng.permutation(len(rare)), needed) for _ in range(count)], int)
    ends = nearest[starts, rng.integers(nearest.shape[1], size=starts.shape)]
    made = rare[starts] + rng.random((count, needed, 1)) * (rare[ends] - rare[starts])
    real = np.broadcast_to(values, (count, *values.shape))
    return np.concatenate([real, made], axis=1), np.r_[positive, np.full(needed, rare_class)]
