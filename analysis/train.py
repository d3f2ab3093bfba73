"""Trains a spectral-spatial model on labelled cubes."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from ..protocols.errors import InputError
from ..protocols.model import Model, ModelHeader
from .examples import Example, Progress, common_bands, common_classes
from .fitting import Pixels
from .patches import Patch, Sampler, choose_preprocessing
from .recipes import METHODS, PROVISIONAL
from .validation import Validation

__all__ = ["Example", "train"]

VALIDATION_PIXELS = 200_000
MIN_PIXELS_PER_CUBE = 20_000
MIN_PIXELS_PER_CLASS = 5
MIN_PROVISIONAL_PIXELS_PER_CLASS = 50


def train(
    examples: Sequence[Example], *, method: str | None = None, progress: Progress | None = None, seed: int = 0
) -> Model:
    """Reads each cube a frame at a time. The same examples and seed give the same model."""
    method = method or "default"
    if method not in METHODS:
        raise InputError(f"There is no method '{method}' (known: {', '.join(METHODS)}).")
    bands, classes = common_bands(examples), common_classes(examples)
    subjects = list(dict.fromkeys(example.subject for example in examples))
    counts = sorted({max(1, bands.band_count * tenth // 10) for tenth in range(1, 11)})
    rng = np.random.default_rng(seed)
    report = progress or (lambda done, total, label: None)
    reading = len(examples) * bands.band_count
    # Fitting takes about as long as reading this many pixels.
    pixels = sum(example.labels.size for example in examples) / len(examples)
    fitting = max(10, round(min(2e8 / pixels, 3 * reading)))
    bands_read = iter(range(1, reading + 1))

    def on_band() -> None:
        report(next(bands_read), reading + fitting, "Reading cubes")

    def on_fit(fraction: float) -> None:
        report(reading + int(fitting * fraction), reading + fitting, "Choosing and validating")

    with threadpool_limits(1):
        preprocessing = choose_preprocessing(examples[0].cube)
        budget = max(MIN_PIXELS_PER_CUBE, VALIDATION_PIXELS // len(examples))
        sampler = Sampler(bands, list(classes), preprocessing, counts, budget)
        pairs = [sampler.sample(each, subjects.index(each.subject), rng, on_band) for each in examples]
        full, reduced = _validations([a for a, _ in pairs], [b for _, b in pairs], classes, rng)
        final = full.fit(bands.band_count, METHODS[method], lambda fraction: on_fit(0.8 * fraction))
        fitted = []
        for position, count in enumerate(counts[:-1], 1):
            fitted.append(reduced.fit(count, [PROVISIONAL], lambda fraction: None))
            on_fit(0.8 + 0.2 * position / len(counts))
        fitted.append(final)
    on_fit(1)
    header = ModelHeader(
        **dict(bands),
        method=method,
        classes=tuple(classes),
        class_names=tuple(classes.values()),
        preprocessing=preprocessing,
        checkpoints=tuple(checkpoint for checkpoint, _ in fitted),
        subjects=len(subjects),
        validation="subjects" if len(subjects) > 1 else "blocks",
    )
    arrays = {f"{n}.{name}": array for n, (_, own) in enumerate(fitted) for name, array in own.items()}
    return Model(header, arrays)


def _validations(
    full: Sequence[Patch], reduced: Sequence[Patch], classes: dict[int, str], rng: np.random.Generator
) -> tuple[Validation, Validation]:
    """For the final map, and for the provisional ones."""
    pixels = Pixels.draw(full, len(classes), rng)
    for (value, name), count in zip(
        classes.items(), np.bincount(pixels.target, None, len(classes)), strict=True
    ):
        if count < MIN_PIXELS_PER_CLASS:
            raise InputError(
                f"Label {value} ('{name}') has {count} usable pixels, and training needs at least "
                f"{MIN_PIXELS_PER_CLASS}. Pixels that are saturated, missing or out of view do not count."
            )
    validation = Validation(full, pixels, len(classes))
    few = Pixels.draw(reduced, len(classes), rng)
    # Thin strokes of labels fall between the pixels of a reduced map.
    if np.bincount(few.target, minlength=len(classes)).min() < MIN_PROVISIONAL_PIXELS_PER_CLASS:
        return validation, validation
    return validation, Validation(reduced, few, len(classes))
