"""Trains on a study, or validates by subject: all fitting and choosing is then done anew for each fold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ...protocols.errors import InputError
from ...protocols.models.model import Model
from ...store.files import check_folder
from ...store.tables.study import Study, read_study
from .. import train
from ..cubes import Progress
from ..methods import MethodLike, find_method, method_name
from ..methods.pixels import PixelMethod
from ..validation.folds import make_folds, positive_classes
from .metrics import StudyMetrics
from .pixels import PIXELS, PixelUnit
from .results import Evaluation, MethodResult
from .scans import check_scans, naming_row
from .units import Case, CaseReading, Tested, Unit
from .workers import workers

# A fold takes about as long as reading this many scans.
FOLD_COST = 4


class Design(NamedTuple):
    """How the study is validated by the methods of one unit."""

    unit: Unit
    cases: Sequence[Case]
    classes: dict[int, str]
    positive: list[int]
    folds: list[Sequence[str]]
    seed: int


class FoldResult(NamedTuple):
    tested: dict[str, Tested]
    choice: str
    notes: Mapping[str, np.ndarray]


def evaluate(
    study: Study | str | Path,
    positive: str | int | Collection[str | int],
    methods: MethodLike | Sequence[MethodLike] = (),
    *,
    out: str | Path | None = None,
    folds: int | None = None,
    validation_cohort: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    anonymous: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> Evaluation:
    """Validates methods on held-out subjects. Rates in the result are fractions from 0 to 1.

    Args:
        study: A study, or the path of its table.
        positive: The classes that sensitivity is about, by name or value.
        methods: Those to compare, each as `train` takes it; the default one if there is none.
        out: A folder for the report.
        folds: Into how many groups the subjects are split.
        validation_cohort: The cohort that is kept for a final test, and never trained on.
        jobs: How many local processes work at once.
        scheduler: The address of a Dask scheduler, in place of local processes.
        anonymous: Leave out who, where and when.
        seed: The same input and seed give the same result.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    study = study if isinstance(study, Study) else read_study(study)
    listed = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    given = {method_name(each): each for each in listed or [None]}
    names, units = list(given), {name: unit_of(each) for name, each in given.items()}
    if out is not None:
        check_folder(Path(out))
    validation = study.validation_subjects(validation_cohort)
    designs = {
        unit: _design(unit, study, positive, validation, folds, seed)
        for unit in dict.fromkeys(units.values())
    }
    scans = check_scans(study)
    for name, each in given.items():
        _check_task(find_method(each), scans[0].image.shape[0], designs[units[name]].cases)
    splits = [(method, validation) for method in names if validation]
    splits += [(method, held) for method in names for held in designs[units[method]].folds]
    total, steps = len(scans) * len(designs) + FOLD_COST * len(splits), count(1)
    tell = progress or (lambda done, total, label: None)

    with workers(study, jobs, scheduler) as pool:
        tell(0, total, "Reading scans")
        readings: dict[Unit, list[CaseReading]] = {unit: [] for unit in designs}
        for unit, design in designs.items():
            # The samples' size must not depend on the validation cohort.
            cubes = sum(case.entry.subject not in validation for case in design.cases)
            for reading in pool.map(_read_case, [(unit, case, cubes, seed) for case in design.cases]):
                readings[unit].append(reading)
                tell(next(steps), total, "Reading scans")

        calls = [
            (_fold(designs[units[method]], held, validation), given[method], held, *readings[units[method]])
            for method, held in splits
        ]
        done: dict[tuple[str, bool], list[FoldResult]] = {}
        answers = pool.map(_run_fold, calls, [each for own in readings.values() for each in own])
        for number, ((method, held), fold) in enumerate(zip(splits, answers, strict=True), 1):
            done.setdefault((method, held is validation), []).append(fold)
            tell(total - FOLD_COST * (len(splits) - number), total, "Fitting and testing folds")

    results = [
        _result(study, designs[units[method]], method, cohort, own, bool(validation))
        for (method, cohort), own in done.items()
    ]
    first = units[names[0]]
    shown = [replace(reading, sample=None) for reading in readings[first]]
    evaluation = Evaluation(study, scans, designs[first].folds, validation, shown, results, seed, anonymous)
    if out is not None:
        from .report import write_report

        evaluation.report = write_report(evaluation, Path(out))
    return evaluation


def unit_of(method: MethodLike, pixels: Unit = PIXELS) -> Unit:
    chosen = find_method(method)
    return pixels if isinstance(chosen, PixelMethod) else cast(Unit, chosen)


def _check_task(chosen: object, bands: int, cases: Sequence[Case]) -> None:
    if isinstance(chosen, PixelMethod) and chosen.check_task:
        chosen.check_task(bands, sorted({value for case in cases for value in case.classes}))


def _read_case(unit: Unit, case: Case, cubes: int, seed: int) -> CaseReading:
    with naming_row(case.entry):
        return unit.read(case, cubes, seed)


def _design(
    unit: Unit, study: Study, positive: Any, validation: Sequence[str], folds: int | None, seed: int
) -> Design:
    cases = unit.cases(study)
    classes = dict(sorted(pair for case in cases for pair in case.classes.items()))
    marked: dict[str, set[int]] = {}
    for case in cases:
        marked.setdefault(case.entry.subject, set()).update(case.classes)
    wanted = positive_classes(positive, classes)
    held = {value in wanted for subject in validation for value in marked.pop(subject)}
    if len(held) == 1:
        raise InputError(f"The validation cohort has only {'positive' if any(held) else 'negative'} classes.")
    return Design(unit, cases, classes, wanted, make_folds(marked, classes, folds, seed), seed)


def _fold(design: Design, held: Sequence[str], validation: Sequence[str]) -> tuple[Any, ...]:
    """Gives the design with only the held-out cases, the rows of those, and the rows to train on."""
    subjects, unseen = [case.entry.subject for case in design.cases], {*held, *validation}
    rows = [row for row, subject in enumerate(subjects) if subject in held]
    trained = [row for row, subject in enumerate(subjects) if subject not in unseen]
    return design._replace(cases=[design.cases[row] for row in rows]), rows, trained


def _run_fold(
    fold: tuple[Any, ...], given: MethodLike, held: Sequence[str], *readings: CaseReading
) -> FoldResult:
    (design, rows, trained), chosen, method = fold, find_method(given).for_folds(), method_name(given)
    try:
        model = chosen.fit(method, [readings[row].sample for row in trained], design.seed, lambda done: None)
    except InputError as error:
        raise InputError(f"{method} cannot be fitted without {', '.join(held)}: {error}") from None
    tested, pairs = {}, list(zip(design.cases, (readings[row].sample for row in rows), strict=True))
    for subject in held:
        cases, samples = zip(*(pair for pair in pairs if pair[0].entry.subject == subject), strict=True)
        tested[subject] = design.unit.test(model, cases, samples, design.positive)
    return FoldResult(tested, design.unit.describe(model), model.notes)


def _result(
    study: Study, design: Design, method: str, cohort: bool, folds: Sequence[FoldResult], two_kinds: bool
) -> MethodResult:
    found = {subject: each for fold in folds for subject, each in fold.tested.items()}
    tested = {subject: found[subject] for subject in study.subjects if subject in found}
    positive = np.isin(list(design.classes), design.positive)
    return MethodResult(
        method=method,
        unit=design.unit.name,
        cohort=cohort,
        classes=design.classes,
        positive=design.positive,
        tested=tested,
        metrics=StudyMetrics([each.counts for each in tested.values()], positive, design.seed),
        choices=[fold.choice for fold in folds],
        selection=_over_folds([fold.notes for fold in folds if "rank_frequency" in fold.notes]),
        title=f"{method}, {'validation cohort' if cohort else 'folds'}" if two_kinds else method,
    )


def _over_folds(notes: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Averages the mutual information, and counts how often each type of feature took each rank."""
    if not notes:
        return {}
    types, ranks = notes[0]["feature_types"].astype(int), min(len(each["ranking"]) for each in notes)
    ranked = [types[each["ranking"][:ranks].astype(int)] for each in notes]
    merged = {name: np.mean([each[name] for each in notes], axis=0) for name in ("relevance", "redundancy")}
    merged["rank_frequency"] = np.eye(notes[0]["rank_frequency"].shape[1])[ranked].mean(axis=0)
    return {**notes[0], **merged}


def train_study(
    study: Study | str | Path,
    method: MethodLike = None,
    *,
    bands_budget: int | None = None,
    adaptive: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Fits a model to every subject of a study but those of its validation cohort.

    Args:
        study: A study, or the path of its table.
        method: A name from docs/methods.md, such as "linear"; left out, validation chooses the steps.
            Or your own scikit-learn classifier, or an ONNX network's file: see docs/own-model.md.
        bands_budget: The model needs at most this many bands.
        adaptive: The model also learns when a scan may stop.
        jobs: How many local processes work at once.
        scheduler: The address of a Dask scheduler, in place of local processes.
        seed: The same input and seed give the same result.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    study = study if isinstance(study, Study) else read_study(study)
    chosen = train.budgeted(method, bands_budget, adaptive)
    unit, kept_back = unit_of(method, PixelUnit(final_only=False)), study.validation_subjects()
    cases = [case for case in unit.cases(study) if case.entry.subject not in kept_back]
    if not cases:
        raise InputError(
            f"Every subject of {study.name} is in the validation cohort: none is left to train on."
        )
    images = [scan.image for scan in check_scans(study)]
    if isinstance(chosen, PixelMethod):
        chosen.budget.check(images, len({case.entry.subject for case in cases}))
    _check_task(chosen, images[0].shape[0], cases)
    tell, samples, total = progress or (lambda done, total, label: None), [], len(cases) + FOLD_COST
    with workers(study, jobs, scheduler, images if isinstance(chosen, PixelMethod) else ()) as pool:
        for reading in pool.map(_read_case, [(unit, case, len(cases), seed) for case in cases]):
            samples.append(reading.sample)
            tell(len(samples), total, "Reading scans")

    def report(done: float) -> None:
        tell(len(cases) + FOLD_COST * done, total, "Choosing and validating")

    model = train.fit(
        samples, method=method, bands_budget=bands_budget, adaptive=adaptive, seed=seed, report=report
    )
    report(1)
    return model
