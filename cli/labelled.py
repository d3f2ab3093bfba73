"""`CUBE... --labels LABELS...` on a command line."""

import sys
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..protocols.errors import InputError
from .cube_options import CubeOptions

if TYPE_CHECKING:
    from ..store.study import Study


def loose_study(cubes: list[Path], labels: list[Path], cube_options: CubeOptions, **settings: Any) -> "Study":
    from ..store.study import Entry, Study

    entries = [
        Entry(subject_of(path, str(path)), path, marks, origin=str(marks))
        for path, marks in paired(cubes, labels)
    ]
    return Study(entries, "the scans", cube_options=cube_options, **settings)


def paired(cubes: list[Path], labels: list[Path]) -> list[tuple[Path, Path]]:
    """The parser gives an option one value, and takes the rest of `--labels a b c` for cubes."""
    cubes, listed, words = list(cubes), [], sys.argv[1:]
    for position, word in enumerate(words):
        if word == "--labels" or word.startswith("--labels="):
            first = position + (2 if word == "--labels" else 1)
            listed.append([Path(w) for w in takewhile(lambda w: not w.startswith("--"), words[first:])])
    if len(cubes) > len(labels) == len(listed):
        labels = [path for first, rest in zip(labels, listed, strict=True) for path in (first, *rest)]
        for path in (path for rest in listed for path in rest):
            cubes.remove(path)
    if len(cubes) != len(labels):
        raise InputError(
            f"There are {len(cubes)} cubes and {len(labels)} label images: name the cubes first, "
            "then --labels with one image for each."
        )
    return list(zip(cubes, labels, strict=True))


def subject_of(path: Path, name: str) -> str:
    """Scans of one subject are held out together; any other cube is a subject of its own."""
    from ..store.scan import StoredScan, is_scan

    return (is_scan(path) and StoredScan(path).description.subject) or str(Path(name).resolve())
