"""The folder that a study's output goes to."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ...store.files import DRAFT_PREFIX, check_free, flush_folder, flush_tree, new_path
from ...store.windows import patiently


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
