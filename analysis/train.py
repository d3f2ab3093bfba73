"""Trains a model on labelled cubes: `extract` reads each cube, and `fit` needs only what that gave."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from threadpoolctl import threadpool_limits

from ..protocols.errors import InputError
from ..protocols.models.model import Model
from .cubes import Progress
from .methods import Method, MethodLike, find_method, method_name
from .methods.pixels import PixelMethod
from .training.budget import Budget
from .training.examples import Example, as_a_set

__all__ = ["Example", "extract", "fit", "train"]


def budgeted(method: MethodLike, bands_budget: int | None, adaptive: bool) -> Method:
    """Gives the named method, held to a budget. Raises `InputError` if it cannot honour one."""
    chosen = find_method(method)
    if bands_budget is None and not adaptive:
        return chosen
    if not (isinstance(chosen, PixelMethod) and chosen.picks_bands):
        raise InputError(
            f"{method_name(method)} works on all that was taken, so it can neither keep to a budget of "
            "bands nor stop early. Use the method default or linear."
        )
    return replace(chosen, budget=Budget(bands_budget, adaptive))


def extract(
    example: Example,
    *,
    method: MethodLike = None,
    cubes: int = 5,
    seed: int = 0,
    on_frame: Callable[[], None] = lambda: None,
) -> Any:
    """Extracts a small, picklable sample.

    `cubes` is how many will be fitted together, which sets its size.
    """
    with threadpool_limits(1):
        return find_method(method).extract(example, cubes, seed, on_frame)


def fit(
    samples: Sequence[Any],
    *,
    method: MethodLike = None,
    bands_budget: int | None = None,
    adaptive: bool = False,
    seed: int = 0,
    report: Callable[[float], None] = lambda fraction: None,
) -> Model:
    """Fits a model to samples from `extract`. Reads no cube, and changes no sample."""
    chosen = budgeted(method, bands_budget, adaptive)
    with threadpool_limits(1):
        return chosen.fit(method_name(method), samples, seed, report)


def train(
    examples: Sequence[Example],
    *,
    method: MethodLike = None,
    bands_budget: int | None = None,
    adaptive: bool = False,
    background: int | str | None = None,
    progress: Progress | None = None,
    seed: int = 0,
) -> Model:
    """Fits a model to labelled cubes, reading each a frame at a time.

    Args:
        examples: The labelled cubes, alike in wavelengths and calibration.
        method: A name from docs/methods.md, such as "linear"; left out, validation chooses the steps.
            Or your own scikit-learn classifier, or an ONNX network's file: see docs/own-model.md.
        bands_budget: The model needs at most this many bands.
        adaptive: The model also learns when a scan may stop.
        background: The class of the pixels that the label files leave unmarked, by name or number.
        progress: Is told how much is done, out of how much, and what is being done.
        seed: The same input and seed give the same result.
    """
    if not (isinstance(examples, Sequence) and all(isinstance(each, Example) for each in examples)):
        raise InputError("`train` takes a list of `Example(cube, labels)`; for a study, use `train_study`.")
    examples = as_a_set(examples, background)
    budgeted(method, bands_budget, adaptive).check(examples)
    report = progress or (lambda done, total, label: None)
    reading = sum(example.cube.image.frame_count for example in examples)
    # Fitting takes about as long as reading this many pixels.
    pixels = sum(example.labels.size for example in examples) / len(examples)
    fitting = max(10, round(min(2e8 / pixels, 3 * reading)))
    frames_read = count(1)

    def on_frame() -> None:
        report(next(frames_read), reading + fitting, "Reading cubes")

    def on_fit(fraction: float) -> None:
        report(reading + int(fitting * fraction), reading + fitting, "Choosing and validating")

    samples = [
        extract(each, method=method, cubes=len(examples), seed=seed, on_frame=on_frame) for each in examples
    ]
    model = fit(
        samples, method=method, bands_budget=bands_budget, adaptive=adaptive, seed=seed, report=on_fit
    )
    on_fit(1)
    return model
