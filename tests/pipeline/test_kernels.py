"""The kernels' cache, tried in processes of their own on a package that the test writes."""

import os
import subprocess
import sys

import pytest

CALLER = """
from bandloom.pipeline.compute.kernels import compiled
from . import maths
from .constants import OFFSET
from .maths import scaled

@compiled()
def outer(x):
    return scaled(x) + maths.shifted(x) + OFFSET
"""
MATHS = """
from bandloom.pipeline.compute.kernels import compiled

@compiled()
def scaled(x):
    return {factor} * x

@compiled()
def shifted(x):
    return x + 1
"""
RUN = "from made.caller import outer; print(outer(1), sum(outer.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "made"
    folder.mkdir()
    (folder / "caller.py").write_text(CALLER)
    (folder / "maths.py").write_text(MATHS.format(factor=2))
    (folder / "constants.py").write_text("OFFSET = 100")
    return folder


def value_and_hits(package, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", RUN], cwd=package.parent, env={**inherited, **environment}
    )
    return tuple(map(int, output.split()))


def test_a_kernel_follows_changes_in_other_files(package):
    assert value_and_hits(package) == (104, 0)
    assert value_and_hits(package) == (104, 1)
    (package / "maths.py").write_text(MATHS.format(factor=30))
    assert value_and_hits(package) == (132, 0)
    (package / "constants.py").write_text("OFFSET = 2000")
    assert value_and_hits(package) == (2032, 0)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_cache_that_was_cut_short_is_made_again(package, ending):
    value_and_hits(package)
    files = list(package.rglob(f"*.{ending}"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert value_and_hits(package) == (104, 0)
    assert value_and_hits(package) == (104, 1)


def test_kernels_run_where_no_folder_can_be_written(package):
    blocked = package / "__pycache__"
    blocked.touch()
    only_beside_the_source = {"NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator"}
    assert value_and_hits(package, **only_beside_the_source) == (104, 0)
    assert value_and_hits(package, **only_beside_the_source) == (104, 0)
