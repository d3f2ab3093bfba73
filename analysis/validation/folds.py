"""Divides subjects into folds for cross-validation. A subject's rows always share one fold."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...protocols.errors import InputError
from ...store.tables.study import name_key

LEAST_SUBJECTS = 3

Split = tuple[np.ndarray, np.ndarray]
"""The training rows and the test rows."""
MOST_SINGLY, GROUPED_FOLDS = 20, 10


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


def positive_classes(positive: str | int | Collection[str | int], classes: Mapping[int, str]) -> list[int]:
    """Finds the positive classes' values, by name or by number; text may list several, with commas."""
    values = {str(value): value for value in classes} | {name_key(n): value for value, n in classes.items()}
    if isinstance(positive, str):
        positive = [positive] if name_key(positive) in values else positive.split(",")
    words = [str(each) for each in positive] if isinstance(positive, Collection) else [str(positive)]
    for word in words or [""]:
        if name_key(word) not in values:
            known = ", ".join(n if n == str(value) else f"{n} ({value})" for value, n in classes.items())
            raise InputError(f"`positive=` names '{word.strip()}', but the labels' classes are {known}.")
    chosen = sorted({values[name_key(word)] for word in words})
    if len(chosen) == len(classes):
        raise InputError("`positive=` names every class, which leaves none for specificity.")
    return chosen


def make_folds(
    marked: Mapping[str, Collection[int]], classes: Mapping[int, str], count: int | None, seed: int
) -> list[Sequence[str]]:
    """Divides the subjects so that, whichever fold is held out, the rest have every class.

    `marked` gives each subject's classes.
    """
    subjects = list(marked)
    if len(subjects) < LEAST_SUBJECTS:
        raise InputError(
            f"Too few subjects: validation by subject needs at least {LEAST_SUBJECTS} to train on, and the "
            f"study has {len(subjects)}. Repeats and sites of one subject count once."
        )
    cases = Counter(value for own in marked.values() for value in own)
    for value, name in classes.items():
        if cases[value] < 2:
            owner = next((f"only one subject ('{s}')" for s in subjects if value in marked[s]), "no subject")
            raise InputError(
                f"Class '{name}' occurs in {owner} to train on, so it cannot be both learnt and tested. "
                "Label it in at least two subjects, or merge it with another class."
            )
    if count is None:
        count = len(subjects) if len(subjects) <= MOST_SINGLY else GROUPED_FOLDS
    if not 2 <= count <= len(subjects):
        raise InputError(f"`folds=` must be from 2 to the number of subjects, {len(subjects)}.")
    if count == len(subjects):
        return [[subject] for subject in subjects]
    owners, labels = np.transpose([(n, value) for n, own in enumerate(marked.values()) for value in own])
    folds = assign_folds(labels, owners, count, seed)
    if unsplit := unsplit_classes(labels, folds):
        name = classes[unsplit[0]]
        raise InputError(f"With {count} folds, all subjects of class '{name}' fall in one: use more.")
    return [[subjects[n] for n in np.unique(owners[held])] for _, held in splits_of(folds)]
