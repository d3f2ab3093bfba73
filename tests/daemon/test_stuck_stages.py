"""A stage that never returns is given up; one that is only slow is not."""

import os
import threading
import time

import numba

from bandloom.daemon.host.host import StageWatchdog
from tests.rigs import simulated

STAGE = """
import time
from bandloom.pipeline.stage import Stage

class Dawdle(Stage):
    topic = "dawdled"

    def start(self, image, references):
        pass

    def push(self, frame):
        while frame.header.wavelength_nm == 900:
            time.sleep(0.01)
        time.sleep(0.4)
        return [frame]
"""


def test_a_stuck_stage_is_reported_and_its_host_restarted(tmp_path, monkeypatch):
    (tmp_path / "slow_stages.py").write_text(STAGE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    hosts = {"own": {"stages": ["slow_stages:Dawdle"], "timeout_s": 2}}
    with simulated(tmp_path / "home", "450:900:50", lambda rig: rig.replace(hosts=hosts)) as rig:
        job = rig.client.wait(rig.client.start_scan(bands="900"), timeout=60)
        assert "made no progress in 2 s" in job.error and job.frames_stored == 1
        assert "slow_stages.py" in (rig.daemon.home.logs / "host-own.log").read_text()
        assert rig.client.scan(bands="450:850:50").error is None


def test_compiling_counts_as_progress():
    def compile_for(seconds):
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            numba.jit(lambda: 1)()
        yield

    stuck = threading.Event()
    next(compile_for(0.01))  # The first compilation imports much of numba.
    watchdog = StageWatchdog(1.0, stuck.set)
    list(watchdog.timing(compile_for(2)))
    assert not stuck.is_set()
    assert all(watchdog.timing(stuck.wait(30) for _ in range(1)))
