"""Cross-validates a classifier on some chosen features plus each other feature, all at once."""

import numpy as np

from ...pipeline.compute.kernels import compiled

RIDGE = 1e-3
LEAST_LEAF = 2
DEEPEST_TRIAL_TREE = 3


class LinearScorer:
    """The AUC of the linear classifier; with more classes, the mean of each against the rest."""

    def __init__(self, standardised: np.ndarray, target: np.ndarray, folds: np.ndarray) -> None:
        self._rows, self._target, self._folds = standardised, target, []
        for fold in np.unique(folds):
            members = np.eye(target.max() + 1)[target] * (folds != fold)[:, None]
            counts = members.sum(axis=0)
            means = members.T @ standardised / counts.clip(1)[:, None]
            residuals = (standardised - means[target])[folds != fold] / np.sqrt(max(counts.sum(), 1))
            self._folds.append((folds == fold, means, residuals, (residuals**2).sum(axis=0) + RIDGE))

    def __call__(self, chosen: list[int]) -> np.ndarray:
        classes = self._target.max() + 1
        scores = np.empty((classes, *self._rows.shape))
        for held, means, residuals, variances in self._folds:
            rows, covariances = self._rows[held], residuals[:, chosen].T @ residuals
            inverse = np.linalg.inv(covariances[:, chosen] + RIDGE * np.eye(len(chosen)))
            weights = means[:, chosen] @ inverse
            so_far = weights @ rows[:, chosen].T - (weights * means[:, chosen]).sum(axis=1)[:, None] / 2
            # A new feature adds only what the chosen ones do not predict of it.
            slopes = inverse @ covariances
            rows, means = rows - rows[:, chosen] @ slopes, (means - means[:, chosen] @ slopes)[:, None]
            gains = means / (variances - (covariances * slopes).sum(axis=0)).clip(RIDGE)
            scores[:, held] = so_far[..., None] + gains * (rows - means / 2)
        areas = []
        for each in range(1 if classes == 2 else 0, classes):
            lead, own = scores[each] - np.delete(scores, each, axis=0).max(axis=0), self._target == each
            areas.append(_areas(*(np.sort(np.ascontiguousarray(lead[side].T)) for side in (own, ~own))))
        return np.mean(areas, axis=0)


class TreeScorer:
    """The mean of sensitivity and specificity, or of all classes' recalls, of a Gini tree.

    In place of pruning, it has a level for each feature, up to three, and enough for every class.
    """

    def __init__(self, standardised: np.ndarray, target: np.ndarray, folds: np.ndarray) -> None:
        self._columns = np.ascontiguousarray(standardised.T)
        self._rest = np.argsort(self._columns), target.astype(np.int64), folds.astype(np.int64)
        self._least_depth = int(np.ceil(np.log2(target.max() + 1)))

    def __call__(self, chosen: list[int]) -> np.ndarray:
        depth = max(self._least_depth, min(len(chosen) + 1, DEEPEST_TRIAL_TREE))
        return _tree_recalls(self._columns, *self._rest, np.array([*chosen, 0], np.int64), depth)


@compiled()
def _areas(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Gives each pair of sorted rows' AUC: how often a positive is the higher, with a tie as half."""
    areas, count = np.zeros(len(positives)), negatives.shape[1]
    for row in range(len(positives)):
        below = up_to = 0
        for value in positives[row]:
            while below < count and negatives[row, below] < value:
                below += 1
            while up_to < count and negatives[row, up_to] <= value:
                up_to += 1
            areas[row] += below + up_to
    return areas / (2 * count * positives.shape[1])


@compiled(error_model="numpy")
def _tree_recalls(
    columns: np.ndarray,
    orders: np.ndarray,
    target: np.ndarray,
    folds: np.ndarray,
    used: np.ndarray,
    depth: int,
) -> np.ndarray:
    """Gives a tree's cross-validated mean recall with each candidate feature.

    The last of `used` stands for each feature in turn. Classes weigh the same.
    """
    count, classes, width = len(target), target.max() + 1, 2**depth
    recalls, shares = np.zeros(len(columns)), 1 / (classes * np.bincount(target))
    node, sizes, seen = np.zeros(count, np.int64), np.zeros(width, np.int64), np.zeros(width, np.int64)
    totals, left = np.zeros((width, classes)), np.zeros((width, classes))
    best, last, cut, feature = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width, np.int64)
    for fold in range(folds.max() + 1):
        trained = folds != fold
        weights = 1 / np.bincount(target[trained], minlength=classes)
        for candidate in range(len(columns)):
            used[-1] = candidate
            node[:] = 0
            for level in range(depth + 1):
                totals[:] = 0
                sizes[:] = 0
                for row in range(count):
                    if trained[row]:
                        totals[node[row], target[row]] += weights[target[row]]
                        sizes[node[row]] += 1
                if level == depth:
                    break
                best[:] = 0
                cut[:] = np.inf
                for column in used:
                    left[:] = 0
                    seen[:] = 0
                    for place in range(count):
                        row = orders[column, place]
                        if not trained[row]:
                            continue
                        at, value = node[row], columns[column, row]
                        if LEAST_LEAF <= seen[at] <= sizes[at] - LEAST_LEAF and value > last[at]:
                            low = high = low_squares = high_squares = 0.0
                            for each in range(classes):
                                rest = totals[at, each] - left[at, each]
                                low, low_squares = low + left[at, each], low_squares + left[at, each] ** 2
                                high, high_squares = high + rest, high_squares + rest**2
                            if low_squares * high + high_squares * low > (best[at] + 1e-12) * low * high:
                                best[at] = low_squares / low + high_squares / high
                                feature[at], cut[at] = column, (value + last[at]) / 2
                        left[at, target[row]] += weights[target[row]]
                        seen[at] += 1
                        last[at] = value
                for row in range(count):
                    at = node[row]
                    node[row] = 2 * at + (columns[feature[at], row] > cut[at])
            for row in range(count):
                if not trained[row] and totals[node[row]].argmax() == target[row]:
                    recalls[candidate] += shares[target[row]]
    return recalls
