"""Chooses bands on all cases, and estimates by nested validation how well that choosing does."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...protocols.errors import InputError
from ...protocols.plan import Acquisition, Plan
from ...store import settings
from ...store.files import check_free, new_path
from ..cubes import Progress
from ..metrics import Estimate, concordant_pairs, ratio, subject_weights
from ..validation.folds import check_subjects
from .cases import Cases
from .estimators import MahalanobisSelector, VotingSelector
from .nested import HeldOut, fit_by_subject, held_out

METHODS = ("voting", "mahalanobis")
# The voting search's time grows with rows squared times bands; this is about 60 rows of 64 bands.
VOTING_SIZE = 230_000
MAX_COLUMNS = 4096
RESAMPLES = 1000


@dataclass(frozen=True)
class Selection:
    bands_nm: list[float]
    sensitivity: float
    specificity: float
    auc: float
    intervals: dict[str, tuple[float, float]]
    """95 %, by resampling subjects."""
    stability: list[float]
    """For each band, the share of the folds that chose it too."""
    method: str
    cases: int
    subjects: int
    folds: int
    notes: list[str]
    curve: dict[int, dict[str, Estimate]] = field(default_factory=dict)
    """If asked for: by number of bands, the nested sensitivity, specificity and AUC with their intervals."""


def select_bands(
    cases: Cases,
    max_bands: int = 9,
    method: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    curve: bool = False,
) -> Selection:
    """Picks the bands that best tell two groups of spectra apart, with nested estimates of how well.

    Args:
        cases: One spectrum a row, from `read_cases` or as `Cases`.
        max_bands: The most bands to pick.
        method: Left out, "voting" for a small table and "mahalanobis" for a larger one.
        seed: The same input and seed give the same result.
        progress: Is told how much is done, out of how much, and what is being done.
        curve: Also validate each number of bands up to `max_bands`.
    """
    values, positive = np.asarray(cases.spectra, float), np.asarray(cases.positive, bool)
    _check(cases, values, method)
    rows, bands = values.shape
    notes = list(cases.notes)
    if method is None:
        method = "voting" if rows * rows * bands <= VOTING_SIZE else "mahalanobis"
        if method != "voting":
            notes.append(
                f"The voting search suits small tables. For {rows} rows of {bands} bands, the search is by "
                "Mahalanobis distance, with an SVM on the whitened bands."
            )
    subjects, groups = len(np.unique(cases.subjects)), _join_copies(values, cases.subjects)
    if groups.max() + 1 < subjects:
        notes.append("Some subjects have identical spectra, and are held out together.")
    check_subjects(np.where(positive, "positive", "negative"), groups)
    selector = (
        VotingSelector(max_bands, cases.wavelengths_nm, random_state=seed)
        if method == "voting"
        else MahalanobisSelector(max_bands, seed)
    )
    result = held_out(selector, values, positive, groups, seed=seed, progress=progress)
    chosen = sorted(
        fit_by_subject(selector, values, positive, groups).bands_, key=cases.wavelengths_nm.__getitem__
    )
    metrics = case_metrics(positive, result.predictions, result.scores, groups, seed)
    return Selection(
        bands_nm=[float(cases.wavelengths_nm[band]) for band in chosen],
        **{name: each.value for name, each in metrics.items()},
        intervals={name: (each.low, each.high) for name, each in metrics.items()},
        stability=[float(np.mean([band in model.bands_ for model in result.models])) for band in chosen],
        method=method,
        cases=rows,
        subjects=subjects,
        folds=len(result.models),
        notes=notes,
        curve=_by_size(result, values, positive, groups, seed) if curve else {},
    )


def _by_size(
    result: HeldOut, values: np.ndarray, positive: np.ndarray, groups: np.ndarray, seed: int
) -> dict[int, dict[str, Estimate]]:
    """Gives the nested metrics for each number of bands.

    Each fold is scored on the subsets that its own search found, without it.
    """
    curve = {}
    for size in sorted(set.intersection(*(set(model.path_) for model in result.models))):
        scores = np.empty(len(values))
        for model, (train, test) in zip(result.models, result.splits, strict=True):
            scores[test] = model.with_size(size, values[train], positive[train]).decision_function(
                values[test]
            )
        curve[size] = case_metrics(positive, scores > 0, scores, groups, seed)
    return curve


def check_curve_path(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A plot's name ends in .png, .svg or .pdf, not {path.name}.")
    check_free(path)


def write_curve(selection: Selection, path: Path) -> None:
    """Plots the nested figures against the number of bands."""
    from matplotlib.figure import Figure

    check_curve_path(path)
    figure, sizes = Figure(figsize=(6.4, 4.2), layout="constrained"), list(selection.curve)
    axes = figure.subplots()
    for name, label in {"sensitivity": "Sensitivity", "specificity": "Specificity", "auc": "AUC"}.items():
        value, low, high = np.transpose([each[name] for each in selection.curve.values()])
        axes.plot(sizes, value, "o-", label=label)
        axes.fill_between(sizes, low, high, alpha=0.15)
    axes.set(xlabel="Number of bands", ylabel="On held-out subjects, with 95 % interval", ylim=(0, 1.03))
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="lower right")
    with new_path(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=200)


def case_metrics(
    truth: np.ndarray, called: np.ndarray, scores: np.ndarray, groups: np.ndarray, seed: int = 0
) -> dict[str, Estimate]:
    """Estimates sensitivity, specificity and AUC, with every row counting once.

    `truth` and `called` are true for positive cases, and `scores` are higher for those.
    """
    ranks, subjects = (np.unique(each, return_inverse=True)[1] for each in (scores, groups))
    rows = []
    for weights in subject_weights(subjects.max() + 1, RESAMPLES, seed):
        positive, negative = weights[subjects] * truth, weights[subjects] * ~truth
        pairs = concordant_pairs(np.bincount(ranks, negative), np.bincount(ranks, positive))
        rows.append([positive @ called, negative @ ~called, pairs, positive.sum(), negative.sum()])
    hits, rejections, pairs, positives, negatives = np.transpose(rows)
    counts = [len(set(subjects[side])) for side in (truth, ~truth)]
    return {
        "sensitivity": Estimate.of(ratio(hits, positives)).widened(counts[0]),
        "specificity": Estimate.of(ratio(rejections, negatives)).widened(counts[1]),
        "auc": Estimate.of(ratio(pairs, positives * negatives)).widened(min(counts)),
    }


def write_plan(selection: Selection, path: Path) -> None:
    """Writes the plan of a reflectance scan of just the chosen bands."""
    settings.write_plan(Plan(acquisitions=(Acquisition(bands=tuple(selection.bands_nm)),)), path)


def _check(cases: Cases, values: np.ndarray, method: str | None) -> None:
    if method not in (None, *METHODS):
        raise InputError(f"There is no selection method '{method}'; there are {', '.join(METHODS)}.")
    if values.shape != (len(cases.positive), len(cases.wavelengths_nm)) or len(cases.subjects) != len(values):
        raise InputError(
            "The spectra need a row for each label and subject, and a column for each wavelength."
        )
    if values.shape[1] > MAX_COLUMNS:
        raise InputError(f"There are {values.shape[1]} bands, and selection takes at most {MAX_COLUMNS}.")
    if not np.isfinite(values).all():
        row, band = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"Row {row} is NaN or inf at {cases.wavelengths_nm[band]:g} nm: remove it.")


def _join_copies(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Numbers the subjects.

    Those that share a spectrum share a number, or a copy would be tested on a fit to its source.
    """
    owner = np.unique(subjects, return_inverse=True)[1]
    _, first, spectrum = np.unique(values, axis=0, return_index=True, return_inverse=True)
    links = coo_array((np.ones(len(owner)), (owner, owner[first][spectrum])), shape=(owner.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][owner]
