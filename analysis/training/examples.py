"""What a model is trained on, and the checks that it must pass before any cube is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...protocols.data.cube import FrameSource
from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from ...protocols.models.model import MAX_CLASS_VALUE, MAX_CLASSES, Bands

Progress = Callable[[float, float, str], None]
"""Is told how much is done, out of how much, and what is being done."""


@dataclass(frozen=True, slots=True)
class Example:
    cube: FrameSource
    labels: np.ndarray
    """Rows, columns; integers, 0 where unlabelled."""
    subject: str
    """Examples of one subject are held out together."""
    class_names: Mapping[int, str] | None = None


def common_bands(cubes: Sequence[tuple[str, ImageDescription]]) -> Bands:
    """The first of the named cubes' bands, which every other must have too, in any order."""
    if not cubes:
        raise InputError("Training needs at least one labelled cube.")
    first_name, first = cubes[0]
    bands = Bands.of(first)
    for name, image in cubes[1:]:
        try:
            bands.check_fits(image)
            Bands.of(image).check_fits(first)
        except InputError:
            raise InputError(
                f"Training cubes must be alike in wavelengths and calibration, but {first_name} has "
                f"{bands.describe()}, and {name} has {Bands.of(image).describe()}."
            ) from None
    return bands


def common_classes(cubes: Sequence[tuple[str, Mapping[int, str | None]]]) -> dict[int, str]:
    """Each class's value and name, by rising value, given each named cube's own."""
    values: set[int] = set()
    names: dict[int, str] = {}
    for cube, own in cubes:
        values |= own.keys()
        for value, name in own.items():
            if name is not None and names.setdefault(value, name) != name:
                raise InputError(f"Label {value} is '{name}' for {cube}, but '{names[value]}' elsewhere.")
    if len(values) < 2:
        raise InputError(
            f"The labels mark only class {min(values)}, and training needs two or more. 0 means unlabelled: "
            "if the unmarked pixels are a class, give it with `background=`."
        )
    _check_count(values)
    return {value: names.get(value, f"class {value}") for value in sorted(values)}


def own_classes(example: Example) -> dict[int, str | None]:
    """The values that its labels hold, rising, with their names if they have any."""
    labels, name, (_, rows, columns) = example.labels, example.cube.name, example.cube.image.shape
    if labels.shape != (rows, columns):
        size = " x ".join(map(str, labels.shape))
        raise InputError(f"The labels of {name} are {size}, but it has {rows} rows x {columns} columns.")
    if labels.dtype.kind not in "iub" or labels.min() < 0 or labels.max() > MAX_CLASS_VALUE:
        raise InputError(f"The labels of {name} must be integers from 0 to {MAX_CLASS_VALUE}.")
    values = {int(value) for value in np.unique(labels)} - {0}
    if not values:
        raise InputError(f"The labels of {name} mark no pixel: 0 means unlabelled.")
    _check_count(values)
    return {value: (example.class_names or {}).get(value) for value in sorted(values)}


def _check_count(values: set[int]) -> None:
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"The labels hold {len(values)} different values, and a model tells up to {MAX_CLASSES} classes "
            "apart. Were they smoothed, or saved with lossy compression?"
        )
