"""What all pixel methods share (samples, provisional maps, header), and the default and linear methods."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...protocols.errors import InputError
from ...protocols.models.hyperparameters import MAX_FEATURES, Hyperparameters
from ...protocols.models.model import NOTES, Bands, Model, PixelHeader, Preprocessing
from ...protocols.models.model_plans import narrowed
from ..training.budget import Budget, HeldOut, calibrate_stopping, pick_bands
from ..training.examples import Example, common_bands, common_classes, own_classes
from ..training.patches import FOLDS, Patch, PixelSample
from ..training.samples import Sample, brightest_spectrum, extract_pixels, tenths
from ..validation.folds import assign_folds
from ..validation.model_selection import Fitted, Validation

MIN_PIXELS_PER_CLASS = 5
MIN_PROVISIONAL_PIXELS_PER_CLASS = 50

PROVISIONAL = Hyperparameters(
    projection="principal",
    max_features=8,
    whitening=0.5,
    gain_noise=0.01,
    keep_brightness=True,
    feature_smoothing_px=1,
    classifier="rbf",
    kernel_gamma=0.05,
    kernel_centres=64,
    map_smoothing_px=1,
    levelled=True,
)
# Validation chooses among these, the first of equals.
_LINEAR = Hyperparameters(
    projection="discriminant",
    max_features=MAX_FEATURES,
    gain_noise=0.02,
    keep_brightness=True,
    feature_smoothing_px=2,
    classifier="linear",
    levelled=True,
)
_ALL_LINEAR = tuple(
    _LINEAR.replace(keep_brightness=brightness, feature_smoothing_px=px, map_smoothing_px=1.5 * px)
    for brightness in (True, False)
    for px in (4, 0)
)
# Gently curved boundaries, which carry over to new subjects.
_CURVED = PROVISIONAL.replace(kernel_centres=96, map_smoothing_px=2)
# For classes that are made of many distinct, even regions.
_CLUSTERED = _CURVED.replace(
    max_features=MAX_FEATURES,
    whitening=0,
    gain_noise=0,
    feature_smoothing_px=3,
    kernel_gamma=1.5,
    kernel_centres=384,
    map_smoothing_px=12,
    levelled=False,
)
_ALL = (
    *_ALL_LINEAR,
    _CURVED,
    _CURVED.replace(feature_smoothing_px=0, map_smoothing_px=0),
    _CLUSTERED,
    _CLUSTERED.replace(map_smoothing_px=4),
    _CURVED.replace(keep_brightness=False),
)


class TrainingTask(NamedTuple):
    validation: Validation
    bands: Bands
    preprocessing: Preprocessing
    field_px: int
    """The images' longer side."""
    report: Callable[[float], None]
    classes: list[int]
    seed: int


@dataclass(frozen=True, slots=True)
class PixelMethod:
    fit_final: Callable[[TrainingTask], Fitted]
    final_only: bool = False
    """Gives the same final map sooner, without provisional maps, and perhaps with no stated accuracy."""
    picks_bands: bool = False
    """Whether it works on any few bands, in any order."""
    budget: Budget = field(default_factory=Budget)
    check_task: Callable[[int, list[int]], object] | None = None
    """Raises `InputError` if it cannot work on this many bands, and these classes."""

    def check(self, examples: Sequence[Example]) -> None:
        bands = common_bands([(example.cube.name, example.cube.image.calibrated()) for example in examples])
        classes = common_classes([(example.cube.name, own_classes(example)) for example in examples])
        if self.check_task:
            self.check_task(bands.band_count, list(classes))
        images = [example.cube.image.calibrated() for example in examples]
        self.budget.check(images, len({example.subject for example in examples}))

    def for_folds(self) -> "PixelMethod":
        return replace(self, final_only=True)

    def extract(self, example: Example, cubes: int, seed: int, on_frame: Callable[[], None]) -> Sample:
        return extract_pixels(example, cubes, seed, lambda frame: on_frame())

    def fit(self, name: str, samples: Sequence[Sample], seed: int, report: Callable[[float], None]) -> Model:
        bands = common_bands([(sample.name, sample.image) for sample in samples])
        classes = common_classes([(sample.name, sample.classes) for sample in samples])
        subjects = list(dict.fromkeys(sample.subject for sample in samples))
        self.budget.check([sample.image for sample in samples], len(subjects))
        preprocessing = next(
            (sample.preprocessing for sample in samples if sample.preprocessing.transform == "linear"),
            samples[0].preprocessing,
        )
        patches = [
            sample.conformed(bands, list(classes), preprocessing, subjects.index(sample.subject))
            for sample in samples
        ]
        marked = {(subjects.index(each.subject), value) for each in samples for value in each.classes}
        owners, labels = np.transpose(list(marked))
        folds = np.zeros(len(subjects), int)
        folds[owners] = assign_folds(labels, owners, FOLDS)
        full, reduced = _validations(patches, classes, folds, np.random.default_rng(seed))
        full.states_accuracy = not self.final_only
        rounds = self.budget.rounds(bands.band_count)
        picked = rounds != [bands.band_count]
        brightest = None
        if picked:
            costs_ms = np.median([each.costs_ms[bands.band_indices(each.image)] for each in samples], axis=0)
            nm = np.array(bands.wavelengths_nm or range(bands.band_count))
            order = full.pick_bands(lambda pixels: pick_bands(pixels, costs_ms, nm, rounds), reduced)
            bands = bands.only(order)
            if bands.wavelengths_nm and bands.mode in ("reflectance", "transmittance"):
                brightest = brightest_spectrum([each[-1] for each in patches], order, preprocessing)
        field_px = min(max(sample.image.shape[1:]) for sample in samples)
        task = TrainingTask(
            full, bands, preprocessing, field_px, lambda done: report(0.8 * done), list(classes), seed
        )
        (*stops, final), finals_held_out = zip(*self._fit_finals(task, rounds[1:] or rounds), strict=True)
        # A push-broom rig takes every band at once.
        by_band = any(len(each) > 1 for each in patches)
        counts = (rounds[:-1] or tenths(bands.band_count)[:-1]) if by_band else []
        fitted, held_out = [], []
        for count in [] if self.final_only else counts:
            fitted.append(reduced.fit(count, [PROVISIONAL], lambda done: None))
            held_out.append(reduced.held_out)
            report(0.8 + 0.2 * len(fitted) / len(counts))
        fitted.append(final)
        at_stops = [each.model for each in stops]
        stopping = calibrate_stopping(at_stops, held_out, finals_held_out) if stops else None
        header = PixelHeader(
            **dict(bands),
            method=name,
            classes=tuple(classes),
            class_names=tuple(classes.values()),
            preprocessing=preprocessing,
            checkpoints=tuple(each.model for each in fitted),
            subjects=len(subjects),
            validation="subjects" if len(subjects) > 1 else "blocks",
            plan=samples[0].plan and narrowed(samples[0].plan, bands.wavelengths_nm),
            picked=picked,
            brightest=brightest,
            stopping=stopping,
        )
        named = [*enumerate(fitted), *((f"stop{n}", each) for n, each in enumerate(stops))]
        # The final model's notes belong to the whole.
        arrays = {
            key if key.startswith(NOTES) else f"{n}.{key}": array
            for n, each in named
            for key, array in each.arrays.items()
        }
        return Model(header, arrays, final.estimator)

    def _fit_finals(self, task: TrainingTask, counts: Sequence[int]) -> Iterator[tuple[Fitted, HeldOut]]:
        """Fits a full-size classifier for each of these numbers of bands."""
        for position, count in enumerate(counts):

            def report(done: float, before: int = position) -> None:
                task.report((before + done) / len(counts))

            fitted = self.fit_final(task._replace(bands=task.bands.only(range(count)), report=report))
            yield fitted, task.validation.held_out


def _validations(
    patches: Sequence[Sequence[Patch]], classes: dict[int, str], folds: np.ndarray, rng: np.random.Generator
) -> tuple[Validation, Validation]:
    """Sets up cross-validation for the final map, and for the provisional ones."""
    full, reduced = [each[0] for each in patches], [each[-1] for each in patches]
    pixels = PixelSample.draw(full, len(classes), rng)
    counts = np.bincount(pixels.target, None, len(classes))
    for (value, name), count in zip(classes.items(), counts, strict=True):
        if count < MIN_PIXELS_PER_CLASS:
            raise InputError(
                f"Label {value} ('{name}') has {count} usable pixels, and training needs at least "
                f"{MIN_PIXELS_PER_CLASS}. Pixels that are saturated, missing or out of view do not count."
            )
    validation = Validation(full, pixels, len(classes), folds)
    few = PixelSample.draw(reduced, len(classes), rng)
    # Thin strokes of labels fall between the pixels of a reduced map.
    if np.bincount(few.target, minlength=len(classes)).min() < MIN_PROVISIONAL_PIXELS_PER_CLASS:
        return validation, validation
    return validation, Validation(reduced, few, len(classes), folds)


def _choose(candidates: tuple[Hyperparameters, ...], task: TrainingTask) -> Fitted:
    return task.validation.fit(task.bands.band_count, candidates, task.report)


DEFAULT = PixelMethod(partial(_choose, _ALL), picks_bands=True)
LINEAR = PixelMethod(partial(_choose, _ALL_LINEAR), picks_bands=True)
