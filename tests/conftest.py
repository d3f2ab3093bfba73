import ctypes
import os
import sys

import pytest
from hypothesis import settings

# Tests run side by side with their daemons, where idle worker threads only take time from the others.
for library in ("OMP", "OPENBLAS"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

if sys.platform == "win32":
    # Wine starts its desktop from the first process that needs one, and it keeps that process's pipes open.
    ctypes.windll.user32.GetDesktopWindow()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test touches the user's own state."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("BANDLOOM_HOME", str(home))
    return home
