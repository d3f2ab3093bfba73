"""Divides subjects into folds for cross-validation. A subject's rows always share one fold."""

import numpy as np

from ...protocols.errors import InputError

LEAST_SUBJECTS = 3

Split = tuple[np.ndarray, np.ndarray]
"""The training rows and the test rows."""


def assign_folds(
    labels: np.ndarray, subjects: np.ndarray, count: int, seed: int | np.random.Generator | None = None
) -> np.ndarray:
    """Gives each row's fold, stratified by class. Without a `seed`, subjects are not shuffled.

    Subjects with the rarest classes go first, each to the fold that has fewest rows of its rarest class.
    `StratifiedGroupKFold` would take longer than the searches that are repeated on these folds.
    """
    labels, subjects = (np.unique(each, return_inverse=True)[1] for each in (labels, subjects))
    table = np.zeros((subjects.max() + 1, labels.max() + 1), int)
    np.add.at(table, (subjects, labels), 1)
    totals, rows = np.count_nonzero(table, axis=0).tolist(), table.tolist()
    rarest_first = np.argsort(totals, kind="stable").tolist()
    classes = [[each for each in rarest_first if own[each]] for own in rows]
    order = np.arange(len(rows)) if seed is None else np.random.default_rng(seed).permutation(len(rows))
    folds, sizes, held = np.empty(len(rows), int), [0] * count, [[0] * count for _ in totals]
    for subject in sorted(order.tolist(), key=lambda subject: [totals[each] for each in classes[subject]]):
        *_, fold = min(zip(held[classes[subject][0]], sizes, range(count), strict=True))
        folds[subject] = fold
        sizes[fold] += 1
        for each in classes[subject]:
            held[each][fold] += rows[subject][each]
    return folds[subjects]


def splits_of(folds: np.ndarray) -> list[Split]:
    """Holds out each fold in turn."""
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def unsplit_classes(labels: np.ndarray, folds: np.ndarray) -> list[int]:
    """Lists the classes that lie in one fold, and so cannot be both learnt and tested."""
    return [each for each in np.unique(labels).tolist() if not np.ptp(folds[labels == each])]


def balanced_sample(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Chooses up to `count` rows at random, with the same allowance for each class."""
    rng, classes = np.random.default_rng(seed), np.unique(labels)
    return np.concatenate(
        [rng.permutation(np.flatnonzero(labels == c))[: count // len(classes)] for c in classes]
    )


def check_subjects(labels: np.ndarray, subjects: np.ndarray, least: int = LEAST_SUBJECTS) -> int:
    """Raises `InputError` unless each class has `least` subjects. Gives the number in the rarest."""
    counts = {name: len(np.unique(subjects[labels == name])) for name in np.unique(labels).tolist()}
    if len(counts) < 2:
        raise InputError("All cases are of one class, so there is nothing to tell apart.")
    for name, count in counts.items():
        if count < least:
            found = "one case" if (labels == name).sum() == 1 else f"{count} subject{'s' * (count > 1)}"
            raise InputError(
                f"Too few subjects: class '{name}' has only {found}, and each class needs {least} subjects."
            )
    return min(counts.values())


def subject_splits(labels: np.ndarray, subjects: np.ndarray, count: int, seed: int) -> list[Split]:
    """Gives up to `count` splits, no more than the rarest class has subjects: uneven ones bias an AUC."""
    folds = assign_folds(labels, subjects, min(count, check_subjects(labels, subjects, 2)), seed)
    if unsplit_classes(labels, folds):
        raise InputError("Too few subjects: one fold holds all the cases of a class.")
    return splits_of(folds)
