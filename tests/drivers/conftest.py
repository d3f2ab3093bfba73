import contextlib

import mm_test_adapters
import pytest

from bandloom.drivers.registry import connect
from bandloom.simulators.ports import SocketPort


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def compiled(monkeypatch):
    """Micro-Manager's own test adapters, rather than any that this computer has."""
    monkeypatch.setenv("MICROMANAGER_PATH", mm_test_adapters.device_adapter_path())


@pytest.fixture
def serve(cleanup):
    """Gives the URL of a port with this firmware behind it."""

    def serve(firmware, time_scale=0, **line):
        return cleanup.enter_context(SocketPort(firmware, time_scale=time_scale, **line)).url

    return serve


@pytest.fixture
def connected(cleanup):
    return lambda name, spec: cleanup.enter_context(contextlib.closing(connect(name, spec)))
