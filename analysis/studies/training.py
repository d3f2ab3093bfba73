"""One model from a whole study."""

from pathlib import Path

from ...protocols.errors import InputError
from ...protocols.models.model import Model
from ...store.tables.study import Study, read_study
from .. import train
from ..methods.pixels import PixelMethod
from ..training.examples import Progress
from .evaluation import FOLD_COST, read_case, unit_of
from .pixels import PixelUnit
from .scans import check_scans
from .workers import workers


def train_study(
    study: Study | str | Path,
    method: str | None = None,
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
    tell, samples, total = progress or (lambda done, total, label: None), [], len(cases) + FOLD_COST
    with workers(study, jobs, scheduler, images if isinstance(chosen, PixelMethod) else ()) as pool:
        for reading in pool.map(read_case, [(unit, case, len(cases), seed) for case in cases]):
            samples.append(reading.sample)
            tell(len(samples), total, "Reading scans")

    def report(done: float) -> None:
        tell(len(cases) + FOLD_COST * done, total, "Choosing and validating")

    model = train.fit(
        samples, method=method, bands_budget=bands_budget, adaptive=adaptive, seed=seed, report=report
    )
    report(1)
    return model
