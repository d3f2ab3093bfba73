import ctypes
import os
import signal
import sys

import pytest
from hypothesis import settings

# Tests run side by side with their daemons, where idle worker threads only take time from the others.
for library in ("OMP", "OPENBLAS"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

if sys.platform == "win32":
    # Wine starts its desktop from the first process that needs one, and it keeps that process's pipes open.
    ctypes.windll.user32.GetDesktopWindow()
else:
    # A shell starts its background jobs deaf to these, and the daemons under test would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else lambda *_: None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test touches the user's own state."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("BANDLOOM_HOME", str(home))
    return home
