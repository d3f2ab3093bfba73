"""Which subjects are held out together, and whether the study is large enough for that."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...protocols.errors import InputError
from ...store.tables.study import name_key
from ..validation.folds import LEAST_SUBJECTS, assign_folds, splits_of, unsplit_classes

MOST_SINGLY, GROUPED_FOLDS = 20, 10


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
