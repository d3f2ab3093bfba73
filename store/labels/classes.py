"""Gives each class one value, the same in all the files that are used together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from ..formats.source import say
from .annotations import GEOJSON, IMAGEJ, read_outlines
from .images import read_image
from .marks import MAX_LABEL, UNDECIDED, Marks
from .painting import paint

Shape = tuple[int, int] | None
WHITES = {1, 255, 65535}
VOIDS = {255, 65535}
# Classes that are counted from 1 stay below this; greys that are picked to be seen lie above.
MOST_COUNTED = 40


@dataclass(frozen=True)
class Labels:
    """The class of each pixel, and the classes' names."""

    values: np.ndarray
    """Rows, columns; int32, 0 where unlabelled."""
    names: dict[int, str]
    """Each class that occurs, in rising order. An image has no names, so there they are the numbers."""


def read_labels(
    path: str | Path,
    shape: Shape = None,
    background: int | str | None = None,
    classes: Mapping[int, str] | None = None,
) -> Labels:
    """Reads one file of labels. Files that belong together need `read_label_set`, which `train` uses.

    Args:
        path: A label image or array, a mask, or outlines from ImageJ, QuPath or labelme.
        shape: The cube's rows and columns, on which outlines are painted.
        background: The unmarked pixels' class, by name or number.
        classes: Names for the labels' values, which also fix the values of named classes.
    """
    return read_label_set([(path, shape)], background, classes)[0]


def read_label_set(
    files: Iterable[tuple[str | Path, Shape]],
    background: int | str | None = None,
    classes: Mapping[int, str] | None = None,
) -> list[Labels]:
    """Reads label files together, so that a class has one value in all.

    Class names decide, in any letter case. `background` is the unmarked pixels' class, by name or number.

    `classes` fixes the values of names, such as a model's, and so also names the numbers of label images.
    """
    marked = [read_marks(Path(path), shape) for path, shape in files]
    drop_void(marked, classes or {})
    _unify_masks(marked)
    register = _Register(classes or {})
    background_name = None if background is None else str(background).strip()
    if background_name is not None and not _is_class(background_name):
        raise InputError(
            f"The background class must be a name, or from 1 to {MAX_LABEL}, not '{background}'."
        )
    _check_one_vocabulary(marked, register)
    wanted = [
        (name or str(each.wishes[code]), each.wishes.get(code))
        for each in marked
        for code, name in each.names.items()
    ]
    register.enrol([*wanted, *([(background_name, None)] if background_name else [])])
    return [_labels(each, register, background_name) for each in marked]


def read_marks(path: Path, shape: Shape) -> Marks:
    file, _, variable = path.name.rpartition(":")
    if file and not path.exists() and path.with_name(file).is_file():
        return read_image(path.with_name(file), shape, variable)
    if not path.is_file():
        raise InputError(f"{path} is not a file: check the path of the labels.")
    if path.suffix.lower() in (*IMAGEJ, *GEOJSON):
        return paint(path, read_outlines(path, shape), shape)
    return read_image(path, shape)


def drop_void(marked: list[Marks], classes: Mapping[int, str]) -> None:
    """Takes the void value out of the classes.

    Beside classes that are counted from 1, an unnamed 255 marks pixels to ignore.
    """
    voids = {
        code
        for each in marked
        if 0 < max(each.names.keys() - VOIDS, default=0) <= MOST_COUNTED
        for code in VOIDS & each.names.keys() - classes.keys()
    }
    for each in marked:
        for code in [code for code in voids if each.names.get(code, "") is None]:
            each.codes[each.codes == code] = UNDECIDED
            del each.names[code], each.wishes[code]
            say(f"In these labels {code} marks pixels to ignore. If it is a class, give it a name.")


def parse_classes(text: str) -> dict[int, str]:
    """Reads `1=normal,2=tumour`."""
    pairs = [[word.strip() for word in part.split("=", 1)] for part in text.split(",")]
    if not all(len(pair) == 2 and pair[0].isdecimal() and all(map(_is_class, pair)) for pair in pairs):
        raise InputError(f"`classes=` takes values with their names, as in 1=normal,2=tumour, not '{text}'.")
    names = {int(value): name for value, name in pairs}
    if len({name.casefold() for name in names.values()}) < len(pairs):
        raise InputError(f"`classes=` gives a value or a name twice in '{text}'.")
    return names


class _Register:
    def __init__(self, known: Mapping[int, str]) -> None:
        self.names = dict(known)
        self._values = {name.casefold(): value for value, name in known.items()}

    def value(self, name: str) -> int:
        return self._values[name.casefold()]

    def enrol(self, wanted: Sequence[tuple[str, int | None]]) -> None:
        """Gives each new class name a value.

        Numbers are their own values. Names get the one they wish for if it is free, else the lowest.
        """
        for name, _ in wanted:
            if name.casefold() not in self._values and name.isdecimal() and _is_class(name):
                self._values[name] = int(name)
                self.names.setdefault(int(name), name)
        for name, wish in sorted(wanted, key=lambda each: (each[1] is None, each[0].casefold(), each[0])):
            if name.casefold() not in self._values:
                free = next(value for value in chain([wish], count(1)) if value and value not in self.names)
                self._values[name.casefold()], self.names[free] = free, name


def _is_class(name: str) -> bool:
    return 0 < int(name) <= MAX_LABEL if name.removeprefix("-").isdecimal() else bool(name)


def _unify_masks(marked: list[Marks]) -> None:
    """Gives binary masks one class value. White is 1 in one program's masks and 255 in another's."""
    images = [each for each in marked if None in each.names.values()]
    whites = {code for each in images for code in each.names}
    if whites and whites <= WHITES and all(len(each.names) == 1 for each in images):
        for each in images:
            each.wishes = dict.fromkeys(each.names, min(whites))


def _check_one_vocabulary(marked: list[Marks], register: _Register) -> None:
    numbered = [
        each.path
        for each in marked
        for code, name in each.names.items()
        if name is None and each.wishes[code] not in register.names
    ]
    named = [each.path for each in marked for name in each.names.values() if name and not name.isdecimal()]
    if numbered and set(named) - set(numbered):
        raise InputError(
            f"{named[0]} names its classes, but {numbered[0]} only numbers them: say which is which, "
            "as in `classes={1: 'normal', 2: 'tumour'}`."
        )


def _labels(marks: Marks, register: _Register, background: str | None) -> Labels:
    unclassified = [region.name for region in marks.regions or () if region.class_name is None]
    if unclassified and background:
        raise InputError(
            f"{marks.path}: '{unclassified[0]}' has no class, and would count as background: "
            "give it a class, or delete it."
        )
    values = {code: register.value(name or str(marks.wishes[code])) for code, name in marks.names.items()}
    values |= {0: register.value(background) if background else 0}
    present, places = np.unique(marks.codes, return_inverse=True)
    table = np.array([values.get(code, 0) for code in present.tolist()], np.int32)
    if not table.any():
        raise InputError(f"{marks.path} labels no pixel.")
    names = {value: register.names[value] for value in np.unique(table).tolist() if value}
    return Labels(table[places].reshape(marks.codes.shape), names)
