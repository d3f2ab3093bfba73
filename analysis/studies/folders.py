"""The folder that a study's output goes to."""

from itertools import count
from pathlib import Path

from ...store.files import check_free


def check_folder(path: Path) -> None:
    """It must be new, or empty."""
    if not path.is_dir() or any(path.iterdir()):
        check_free(path)


def unused_folder(name: str) -> Path:
    paths = (Path(f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in paths if not path.exists())
