"""Reads files of limited size, and writes files so that a crash leaves the old state or the new one."""

import errno
import logging
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ..protocols.errors import InputError
from .windows import IS_WINDOWS, check_length, check_name, patiently

DRAFT_PREFIX = ".partial-"


def check_free(path: Path, overwrite: bool = False) -> None:
    """Refuses an output that would replace something or has no folder, before the work starts."""
    check_name(path)
    check_length(path)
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
    workshop = path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex[:12]}")
    draft, replaced = workshop / path.name, workshop / f"{path.name}.replaced"
    check_length(draft)
    workshop.mkdir()
    try:
        yield draft
        check_free(path, overwrite)
        if not _is_in_draft(path):
            flush_tree(draft)
        if path.is_dir():
            if not draft.is_dir():
                raise InputError(f"{path} is a folder, and is left as it is: choose another name.")
            patiently(path.rename, replaced)
        patiently(draft.replace, path)
        flush_folder(path.parent)
    finally:
        if replaced.exists() and not path.exists():
            patiently(replaced.rename, path)
        with suppress(OSError):
            remove(workshop)


def write_durably(path: Path, data: bytes) -> None:
    """Replaces one of Bandloom's own small files."""
    make_folder(path.parent)
    with new_path(path, overwrite=True) as draft:
        draft.write_bytes(data)


def make_folder(path: Path) -> None:
    """Makes a folder and its parents where they are missing, so that they outlast a power cut."""
    if path.is_dir():
        return
    check_name(path)
    if path.parent != path:
        make_folder(path.parent)
    path.mkdir(exist_ok=True)
    flush_folder(path.parent)


def remove(path: Path) -> None:
    """Deletes a file or a whole folder, if it is there."""
    if path.is_dir():
        patiently(shutil.rmtree, path)
    else:
        patiently(path.unlink, missing_ok=True)


def share(source: Path, target: Path) -> None:
    """Gives a file that never changes a second name in a draft, or a copy where there are no links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        patiently(shutil.copyfile, source, target)


def flush_folder(path: Path) -> None:
    """Makes a folder's new names outlast a power cut. Windows has no such call, and journals names."""
    if not (IS_WINDOWS or _is_in_draft(path)):
        _flush(path)


def _is_in_draft(path: Path) -> bool:
    """Whether a path lies in a draft. A draft is flushed once, when it is whole."""
    return any(part.startswith(DRAFT_PREFIX) for part in path.parts)


def flush_tree(path: Path) -> None:
    """Flushes a file or a whole folder, lest a power cut leave a name without its content."""
    if path.is_dir():
        for child in path.iterdir():
            flush_tree(child)
        if not IS_WINDOWS:
            _flush(path)
    # A second name is of a file that was flushed before, and Windows flushes only what may be written.
    elif path.stat().st_nlink == 1 and os.access(path, os.W_OK):
        _flush(path)


def _flush(path: Path) -> None:
    try:
        # In text mode, Windows cuts a last byte of 0x1A off a file that is opened for reading and writing.
        flags = os.O_RDWR | os.O_BINARY if sys.platform == "win32" else os.O_RDONLY
        descriptor = patiently(os.open, path, flags)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some network file systems flush no folders, and a drop box cannot be opened.
        if not (path.is_dir() and error.errno in (errno.EINVAL, errno.ENOTSUP, errno.EACCES)):
            raise


def check_folder(path: Path) -> None:
    """Refuses a folder that is neither new nor empty."""
    if not path.is_dir() or any(path.iterdir()):
        check_free(path)


def unused_folder(name: str) -> Path:
    paths = (Path(f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in paths if not path.exists())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a draft to fill. A folder that exists stays the one that it is, since a shell may be in it."""
    if not path.is_dir():
        with new_path(path) as draft:
            draft.mkdir()
            yield draft
        return
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path, ignore_cleanup_errors=True) as name:
        yield Path(name)
        flush_tree(Path(name))
        for file in Path(name).iterdir():
            check_free(path / file.name)
            patiently(file.rename, path / file.name)
        flush_folder(path)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(min(limit + 1, path.stat().st_size + (1 << 20)))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the {limit >> 20} MB that such a file may be.")
    return data


def read_text(path: Path, limit: int) -> str:
    """Reads UTF-8, UTF-16 or Windows-1252, without its byte-order mark and with `\\n` for every line end."""
    from bs4.dammit import UnicodeDammit

    # It logs each encoding that it tries in vain.
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)
    text = UnicodeDammit(read_bytes(path, limit), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text: save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
