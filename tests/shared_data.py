"""Real data that is not part of the project, kept in `../shared/data` beside the checkout."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(relative):
    """The path of a real sample; skips the test where it is absent."""
    path = FOLDER / relative
    if not path.exists():
        pytest.skip(f"needs the real sample ../shared/data/{relative}")
    return path
