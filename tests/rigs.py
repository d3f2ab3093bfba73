"""Helpers for tests that run a daemon on the simulated bench."""

import json
import os
import socket
import subprocess
import sys
import zlib
from contextlib import ExitStack, suppress

from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.plan import Plan
from bandloom.simulators.bench import BenchConfig
from tests.support.served import until as until

SMALL = (72, 96)
BANDS = "450:900:10"


def simulated(home, bands=BANDS, adjust=lambda rig: rig, serving=None, **config):
    config = BenchConfig(**{"shape": SMALL, "time_scale": 0, **config})
    references = [PlanChoice.parse({"bands": bands}, "test")] if bands else []
    return SimulatedRig(config, home, references, adjust, serving)


def plan(bands=BANDS, **fields):
    return Plan.parse({"acquisitions": [{"bands": bands, **fields}]}, "test")


def truth_of(bench, frames):
    """The bench's own record of each frame, found by its pixels."""
    by_checksum = {exposure.crc32: exposure for exposure in bench.exposures()}
    return [by_checksum[zlib.crc32(frame.pixels)] for frame in frames]


def command_line(*arguments):
    return [sys.executable, "-P", "-m", "bandloom.cli", *map(str, arguments)]


def bandloom(*arguments, status=0, cwd=None):
    """Runs a command with --json; gives its object, or its error text where it is meant to fail."""
    done = subprocess.run(
        command_line(*arguments, "--json"), capture_output=True, encoding="utf-8", cwd=cwd, check=False
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr if status else json.loads(done.stdout)


def free_ports(count):
    """The first of some free loopback ports in a row, below those that the system hands out."""
    for first in range(20_000 + os.getpid() % 1000 * 10, 32_000, count):
        with suppress(OSError), ExitStack() as taken:
            for port in range(first, first + count):
                taken.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise AssertionError("no free ports")
