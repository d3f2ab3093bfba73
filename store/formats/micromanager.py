"""A folder of Micro-Manager's OME-TIFF stacks. Any of its files leads to the others."""

from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from . import tiff
from .source import ArraySource, Hints, choose


def recognises(path: Path) -> bool:
    return bool(files_read(path))


def files_read(path: Path) -> list[Path]:
    return natsorted(path.glob("[!.]*_MMStack*.tif"), key=lambda file: file.name.partition(".ome")[0])


def read(path: Path, hints: Hints) -> ArraySource:
    first = {file.name.partition("_MMStack")[0]: file for file in reversed(files_read(path))}
    if len(first) == 1:
        return tiff.read(next(iter(first.values())), hints)
    name = choose(path, sorted(first), hints.variable, "acquisition")
    return tiff.read(first[name], replace(hints, variable=None))
