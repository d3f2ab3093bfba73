"""What a model is trained on, and the checks that it must pass before any cube is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..protocols.cube import Cube
from ..protocols.errors import InputError
from ..protocols.model import MAX_CLASS_VALUE, MAX_CLASSES, Bands

Progress = Callable[[float, float, str], None]
"""Is told how much is done, out of how much, and what is being done."""


@dataclass(frozen=True, slots=True)
class Example:
    cube: Cube
    labels: np.ndarray
    """Rows, columns; integers, 0 where unlabelled."""
    subject: str
    """Examples of one subject are held out together."""
    class_names: Mapping[int, str] | None = None


def common_bands(examples: Sequence[Example]) -> Bands:
    """The first cube's bands, which every other must have too, in any order."""
    if not examples:
        raise InputError("Training needs at least one labelled cube.")
    first = examples[0].cube
    bands = Bands.of(first.image)
    bands.check_fits(first.image)
    for cube in (example.cube for example in examples[1:]):
        try:
            bands.check_fits(cube.image)
            Bands.of(cube.image).check_fits(first.image)
        except InputError:
            raise InputError(
                f"Training cubes must be alike in wavelengths and calibration, but {first.name} has "
                f"{bands.describe()}, and {cube.name} has {Bands.of(cube.image).describe()}."
            ) from None
    return bands


def common_classes(examples: Sequence[Example]) -> dict[int, str]:
    """Each class's value and name, by rising value."""
    values: set[int] = set()
    names: dict[int, str] = {}
    for example in examples:
        values |= _label_values(example)
        for value, name in (example.class_names or {}).items():
            if names.setdefault(value, name) != name:
                raise InputError(
                    f"Label {value} is '{name}' for {example.cube.name}, but '{names[value]}' elsewhere."
                )
    if len(values) < 2:
        raise InputError(
            f"The labels mark only class {min(values)}, and training needs two or more. 0 means unlabelled: "
            "if the unmarked pixels are a class, give it with --background."
        )
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"The labels hold {len(values)} different values, and a model tells up to {MAX_CLASSES} classes "
            "apart. Were they smoothed, or saved with lossy compression?"
        )
    return {value: names.get(value, f"class {value}") for value in sorted(values)}


def _label_values(example: Example) -> set[int]:
    labels, name, (_, rows, columns) = example.labels, example.cube.name, example.cube.image.shape
    if labels.shape != (rows, columns):
        size = " x ".join(map(str, labels.shape))
        raise InputError(f"The labels of {name} are {size}, but it has {rows} rows x {columns} columns.")
    if labels.dtype.kind not in "iub" or labels.min() < 0 or labels.max() > MAX_CLASS_VALUE:
        raise InputError(f"The labels of {name} must be integers from 0 to {MAX_CLASS_VALUE}.")
    values = {int(value) for value in np.unique(labels)} - {0}
    if not values:
        raise InputError(f"The labels of {name} mark no pixel: 0 means unlabelled.")
    return values
