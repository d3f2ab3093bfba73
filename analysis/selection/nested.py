"""Validation by subject: each case is scored by a model that no part of its subject helped to make."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from ..cubes import Progress
from ..validation.folds import Split, check_subjects, subject_splits


@dataclass(frozen=True)
class HeldOut:
    predictions: np.ndarray
    scores: np.ndarray
    """Each case's decision value or probabilities; with two classes, one value, for the later class."""
    models: list[Any]
    """One for each fold."""
    splits: list[Split]


def fit_by_subject(estimator: Any, values: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Any:
    """Fits a copy. The estimator, or each step of a Pipeline, gets `groups` if its `fit` takes them."""
    return clone(estimator).fit(values, labels, **dict.fromkeys(_group_parameters(estimator), groups))  # pyright: ignore[reportAttributeAccessIssue]


def held_out(
    estimator: Any,
    values: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    folds: int = 10,
    seed: int = 0,
    progress: Progress | None = None,
) -> HeldOut:
    """Cross-validates an estimator or Pipeline by subject, on joblib's current backend.

    All scaling, selection and tuning must be inside `estimator`.
    """
    check_subjects(labels, groups)
    splits = subject_splits(labels, groups, folds, seed)

    def run_fold(train: np.ndarray, test: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        model = fit_by_subject(estimator, values[train], labels[train], groups[train])
        scores = (getattr(model, "decision_function", None) or model.predict_proba)(values[test])
        return model, model.predict(values[test]), scores[:, 1] if scores.shape[1:] == (2,) else scores

    jobs = (delayed(run_fold)(*split) for split in splits)
    results: list[Any] = []
    with threadpool_limits(1):
        for result in Parallel(n_jobs=-1, prefer="threads", return_as="generator")(jobs):
            results.append(result)
            if progress:
                progress(len(results), len(splits), "Validating")
    models, predictions, scores = zip(*results, strict=True)
    order = np.argsort(np.concatenate([test for _, test in splits]))
    return HeldOut(np.concatenate(predictions)[order], np.concatenate(scores)[order], list(models), splits)


def _group_parameters(estimator: Any) -> Iterator[str]:
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from (f"{name}__{inner}" for inner in _group_parameters(step))
    elif has_fit_parameter(estimator, "groups"):
        yield "groups"
