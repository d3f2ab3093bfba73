"""Writing files so that a crash leaves the old state or the new one, never half."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..protocols.errors import InputError


def check_free(path: Path, overwrite: bool = False) -> None:
    """Refuses an output that would replace something or has no folder, before the work starts."""
    if not overwrite and (path.exists() or path.is_symlink()):
        raise InputError(f"{path} already exists and is left as it is: choose another name.")
    if not path.absolute().parent.is_dir():
        raise InputError(f"{path} cannot be written, since the folder {path.parent} does not exist.")


def check_not_read(path: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output that would replace an input, a part of one, or a folder that holds one."""
    if not path.exists():
        return
    place = path.resolve()
    for read in (each.resolve() for each in inputs):
        if read.is_relative_to(place) or place.is_relative_to(read):
            raise InputError(f"{path} is being read, so it cannot be replaced: choose another name.")


@contextmanager
def new_path(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Gives a draft to write, as a file or a folder; it takes the place of `path` once it is whole."""
    check_free(path, overwrite)
    workshop = path.with_name(f".partial-{uuid.uuid4().hex[:12]}")
    workshop.mkdir()
    replaced = workshop / f"{path.name}.replaced"
    try:
        draft = workshop / path.name
        yield draft
        check_free(path, overwrite)
        if draft.is_file():
            _flush(draft)
        if path.is_dir():
            if not draft.is_dir():
                raise InputError(f"{path} is a folder, and is left as it is: choose another name.")
            path.rename(replaced)
        draft.replace(path)
    finally:
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        shutil.rmtree(workshop, ignore_errors=True)


def write_durably(path: Path, data: bytes) -> None:
    """Replaces one of Bandloom's own small files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with new_path(path, overwrite=True) as draft:
        draft.write_bytes(data)


def share(source: Path, target: Path) -> None:
    """Gives a file that never changes a second name, or a copy where the file system has no links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
        _flush(target)


def _flush(path: Path) -> None:
    """Otherwise a power cut can leave the name without the content."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
