"""Nested validation by subject: all fitting, tuning and choosing is done anew without each fold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...protocols.errors import InputError
from ...protocols.models.model import NOTES, Model
from ...store.tables.study import Study, read_study
from ..methods import find_method
from ..training.examples import Progress
from .folders import check_folder
from .folds import make_folds, positive_classes
from .metrics import StudyMetrics
from .pixels import PIXELS
from .results import Evaluation, MethodResult
from .scans import check_scans, naming_row
from .units import Case, CaseReading, Tested, Unit
from .workers import workers

# A fold takes about as long as reading this many scans.
FOLD_COST = 4


@dataclass(frozen=True)
class Design:
    """How the study is validated by the methods of one unit."""

    cases: Sequence[Case]
    classes: dict[int, str]
    positive: list[int]
    folds: list[Sequence[str]]


class HeldOutFold(NamedTuple):
    method: str
    cohort: bool
    held: Sequence[str]


class FoldResult(NamedTuple):
    tested: dict[str, Tested]
    choice: str
    selection: Model | None


def evaluate(
    study: Study | str | Path,
    positive: str | int | Collection[str | int],
    methods: Sequence[str] = (),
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
        methods: Those to compare; the default one if none is named.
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
    methods = list(dict.fromkeys([methods] if isinstance(methods, str) else methods)) or ["default"]
    units = {method: unit_of(method) for method in methods}
    if out is not None:
        check_folder(Path(out))
    validation = study.validation_subjects(validation_cohort)
    designs = {
        unit: _design(unit.cases(study), positive, validation, folds, seed)
        for unit in dict.fromkeys(units.values())
    }
    scans = check_scans(study)

    splits = [HeldOutFold(method, True, validation) for method in methods if validation]
    splits += [
        HeldOutFold(method, False, held) for method in methods for held in designs[units[method]].folds
    ]
    total, steps = len(scans) * len(designs) + FOLD_COST * len(splits), count(1)
    tell = progress or (lambda done, total, label: None)
    with workers(study, jobs, scheduler) as pool:
        tell(0, total, "Reading scans")
        readings: dict[Unit, list[CaseReading]] = {unit: [] for unit in designs}
        for unit, design in designs.items():
            # The samples' size must not depend on the validation cohort.
            cubes = sum(case.entry.subject not in validation for case in design.cases)
            for reading in pool.map(read_case, [(unit, case, cubes, seed) for case in design.cases]):
                readings[unit].append(reading)
                tell(next(steps), total, "Reading scans")
        calls = []
        for split in splits:
            unit = units[split.method]
            calls.append((unit, split, *_arguments(designs[unit], split, validation, seed), *readings[unit]))
        done: dict[tuple[str, bool], list[FoldResult]] = {}
        answers = pool.map(_run_fold, calls, [each for own in readings.values() for each in own])
        for number, (split, fold) in enumerate(zip(splits, answers, strict=True), 1):
            done.setdefault(split[:2], []).append(fold)
            tell(total - FOLD_COST * (len(splits) - number), total, "Fitting and testing folds")

    results = [
        _result(study, method, cohort, units[method], designs[units[method]], own, bool(validation), seed)
        for (method, cohort), own in done.items()
    ]
    first = units[methods[0]]
    shown = [replace(reading, sample=None) for reading in readings[first]]
    evaluation = Evaluation(study, scans, designs[first].folds, validation, shown, results, seed, anonymous)
    if out is not None:
        from .report import write_report

        evaluation.report = write_report(evaluation, Path(out))
    return evaluation


def unit_of(method: str | None, pixels: Unit = PIXELS) -> Unit:
    return getattr(find_method(method), "unit", pixels)


def read_case(unit: Unit, case: Case, cubes: int, seed: int) -> CaseReading:
    with naming_row(case.entry):
        return unit.read(case, cubes, seed)


def _design(
    cases: Sequence[Case], positive: Any, validation: Sequence[str], folds: int | None, seed: int
) -> Design:
    classes = dict(sorted(pair for case in cases for pair in case.classes.items()))
    marked: dict[str, set[int]] = {}
    for case in cases:
        marked.setdefault(case.entry.subject, set()).update(case.classes)
    wanted = positive_classes(positive, classes)
    held = {value in wanted for subject in validation for value in marked.pop(subject)}
    if len(held) == 1:
        raise InputError(f"The validation cohort has only {'positive' if any(held) else 'negative'} classes.")
    return Design(cases, classes, wanted, make_folds(marked, classes, folds, seed))


def _arguments(design: Design, split: HeldOutFold, validation: Sequence[str], seed: int) -> tuple[Any, ...]:
    unseen = {*split.held, *validation}
    trained = [row for row, case in enumerate(design.cases) if case.entry.subject not in unseen]
    held = {row: case for row, case in enumerate(design.cases) if case.entry.subject in split.held}
    return trained, held, design.positive, seed


def _run_fold(
    unit: Unit,
    split: HeldOutFold,
    trained: Sequence[int],
    held: dict[int, Case],
    positive: Sequence[int],
    seed: int,
    *readings: CaseReading,
) -> FoldResult:
    try:
        model = unit.fit([readings[row].sample for row in trained], split.method, seed)
    except InputError as error:
        raise InputError(
            f"{split.method} cannot be fitted without {', '.join(split.held)}: {error}"
        ) from None
    tested = {}
    for subject in split.held:
        rows = [row for row, case in held.items() if case.entry.subject == subject]
        samples = [readings[row].sample for row in rows]
        tested[subject] = unit.test(model, [held[row] for row in rows], samples, positive)
    notes = {NOTES + name: array for name, array in model.notes.items()}
    selection = Model(model.header, notes) if "rank_frequency" in model.notes else None
    return FoldResult(tested, unit.describe(model), selection)


def _result(
    study: Study,
    method: str,
    cohort: bool,
    unit: Unit,
    design: Design,
    folds: Sequence[FoldResult],
    two_kinds: bool,
    seed: int,
) -> MethodResult:
    found = {subject: each for fold in folds for subject, each in fold.tested.items()}
    tested = {subject: found[subject] for subject in study.subjects if subject in found}
    positive = np.isin(list(design.classes), design.positive)
    return MethodResult(
        method=method,
        unit=unit.name,
        cohort=cohort,
        classes=design.classes,
        positive=design.positive,
        tested=tested,
        metrics=StudyMetrics([each.counts for each in tested.values()], positive, seed),
        choices=[fold.choice for fold in folds],
        selection=_over_folds([fold.selection for fold in folds if fold.selection]),
        title=f"{method}, {'validation cohort' if cohort else 'folds'}" if two_kinds else method,
    )


def _over_folds(models: Sequence[Model]) -> Model | None:
    """The mean mutual information, and how often each type of feature took each rank."""
    if not models:
        return None
    notes = [model.notes for model in models]
    types, ranks = notes[0]["feature_types"].astype(int), min(len(each["ranking"]) for each in notes)
    ranked = [types[each["ranking"][:ranks].astype(int)] for each in notes]
    merged = {name: np.mean([each[name] for each in notes], axis=0) for name in ("relevance", "redundancy")}
    merged["rank_frequency"] = np.eye(notes[0]["rank_frequency"].shape[1])[ranked].mean(axis=0)
    return Model(models[0].header, models[0].arrays | {NOTES + name: each for name, each in merged.items()})
