"""Rules of the whole source that the linters cannot state."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = [
    path.parent for path in ROOT.glob("*/__init__.py") if path.parent.name not in ("tests", "benchmarks")
]


@pytest.mark.parametrize(
    ("pattern", "why"),
    [
        (
            r"_pyobj\(|allow_pickle=True|import multiprocessing|from multiprocessing",
            "it unpickles what it gets",
        ),
        (r"ipc://|zmq\.asyncio|add_reader\(|add_signal_handler\(|os\.fork|preexec_fn", "Windows lacks it"),
    ],
)
def test_the_source_never_uses(pattern, why):
    sources = [path for folder in FOLDERS for path in folder.rglob("*.py")]
    assert len(sources) > 100
    assert not [path for path in sources if re.search(pattern, path.read_text(encoding="utf-8"))], why
