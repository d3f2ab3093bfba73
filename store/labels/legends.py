"""The lists of classes that labelme and CVAT save beside their label images."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from ..files import read_text
from .marks import UNDECIDED

MAX_BYTES = 1 << 20
UNLABELLED = re.compile(
    r"[_ ]*(background|un(classified|labell?ed|known|assigned)|not? ?(label|class)\w*|none|void|0|)[_ ]*",
    re.IGNORECASE,
)
VOID, VOID_COLOUR = 255, (224, 224, 192)
Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Legend:
    path: Path
    names: dict[int, str]
    colours: dict[Colour, int] = field(default_factory=dict)

    def applied(self, image: Path, codes: np.ndarray) -> np.ndarray:
        """Checks that every number has a name, but for the void."""
        if VOID not in self.names and (codes == VOID).any() and codes[codes != VOID].any():
            codes = np.where(codes == VOID, UNDECIDED, codes)
        if unnamed := [code for code in np.unique(codes).tolist() if code > 0 and code not in self.names]:
            raise InputError(
                f"{image} has the value {unnamed[0]}, for which {self.path.name} lists no class."
            )
        return codes


def legend_beside(image: Path) -> Legend | None:
    """Finds the list in the image's folder, or above it where that is one of a VOC export's."""
    folder = image.absolute().parent
    if folder.name.startswith("SegmentationObject"):
        raise InputError(f"{image} numbers objects, not classes: give the one in SegmentationClass.")
    for place in (folder, folder.parent) if folder.name.startswith("SegmentationClass") else (folder,):
        for name, parse in LISTS.items():
            if (path := place / name).is_file():
                lines = (line.strip() for line in read_text(path, MAX_BYTES).splitlines())
                return parse(path, [line for line in lines if line and line[0] != "#"])
    return None


def _numbered(path: Path, lines: list[str]) -> Legend:
    names = lines[1:] if lines[:1] == ["__ignore__"] else lines
    if not names or not UNLABELLED.fullmatch(names[0]):
        raise InputError(f"{path} must begin with _background_, for the value 0, and give a class a line.")
    return Legend(path, dict(enumerate(names[1:], 1)))


def _coloured(path: Path, lines: list[str]) -> Legend:
    names: dict[int, str] = {}
    colours: dict[Colour, int] = {}
    for line in lines:
        found = re.fullmatch(r"([^:]+):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(?::.*)?", line)
        if not found:
            raise InputError(f"{path}: '{line[:60]}' is not a class and its colour, as in tumour:0,128,0::")
        name, colour = found[1].strip(), (int(found[2]), int(found[3]), int(found[4]))
        if colour in colours:
            raise InputError(
                f"{path} gives '{name}' the colour of another class, so they cannot be told apart."
            )
        colours[colour] = 0 if name.strip("_").lower() == "background" else len(names) + 1
        if colours[colour]:
            names[colours[colour]] = name
    return Legend(path, names, {(0, 0, 0): 0, VOID_COLOUR: UNDECIDED} | colours)


LISTS = {"label_names.txt": _numbered, "class_names.txt": _numbered, "labelmap.txt": _coloured}
