"""What a model is trained on, and the checks that it must pass before any cube is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...protocols.data.cube import FrameSource
from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from ...protocols.models.model import MAX_CLASS_VALUE, MAX_CLASSES, Bands
from ...store.cubes import recorded_subject
from ...store.labels import Labels, read_label_set, read_labels
from ..cubes import CubeLike, frame_source


@dataclass(slots=True, init=False, repr=False)
class Example:
    """A labelled cube to train on.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        labels: Rows and columns of integers, 0 where unlabelled; `Labels`; or an image or annotation file.
        subject: Examples of one subject are held out together. Left out, it is the one that the scan was
            taken under, or else the cube is a subject of its own.
        class_names: Names for the labels' values.
    """

    cube: FrameSource
    labels: np.ndarray
    subject: str
    class_names: Mapping[int, str] | None
    labels_file: Path | None = field(init=False)

    def __init__(
        self,
        cube: CubeLike,
        labels: np.ndarray | Labels | str | Path,
        subject: str = "",
        class_names: Mapping[int, str] | None = None,
    ) -> None:
        self.cube, self.class_names, self.labels_file = frame_source(cube), class_names, None
        if isinstance(labels, str | Path):
            self.labels_file = Path(labels).absolute()
            labels = read_labels(labels, self.cube.image.shape[1:], classes=class_names)
        elif isinstance(labels, Labels):
            own = {value: name for value, name in labels.names.items() if name != str(value)}
            self.class_names = {**own, **(class_names or {})}
        self.labels = labels.values if isinstance(labels, Labels) else np.asarray(labels)
        self.subject = subject or recorded_subject(self.cube)

    def __repr__(self) -> str:
        return f"<Example {self.cube.name}; subject: {self.subject or 'its own'}>"


def as_a_set(examples: Sequence[Example], background: int | str | None) -> list[Example]:
    """Reads the examples' label files together, so that a class has one value in all; names each subject."""
    files = [(each.labels_file, each.cube.image.shape[1:]) for each in examples if each.labels_file]
    if background is not None and len(files) < len(examples):
        raise InputError("`background=` goes with labels given as files: in an array, set those pixels.")
    names = {value: name for each in examples for value, name in (each.class_names or {}).items()}
    read, settled = iter(read_label_set(files, background, names) if files else ()), []
    for number, each in enumerate(examples, 1):
        path = Path(each.cube.name)
        subject = each.subject or (str(path.resolve()) if path.exists() else f"cube {number}")
        labels = next(read) if each.labels_file else each.labels
        settled.append(Example(each.cube, labels, subject, each.class_names))
    return settled


def common_bands(cubes: Sequence[tuple[str, ImageDescription]]) -> Bands:
    """Gives the bands of the first named cube, which every other must have too, in any order."""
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
    """Lists the values that an example's labels hold, rising, with their names if they have any."""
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
