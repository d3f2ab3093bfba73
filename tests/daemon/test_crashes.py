"""Whatever dies, the light closes and nothing that was announced is lost."""

import random
import subprocess
import sys

import psutil
import pytest

from bandloom.protocols.errors import InputError
from bandloom.protocols.scan import FramePlace
from bandloom.store.scan import StoredScan
from tests.rigs import until
from tests.support import kills
from tests.support.served import scan_repeatedly, served


@pytest.fixture(scope="module")
def daemon():
    with served(kills.BANDS, **kills.BENCH) as daemon:
        yield daemon


def running_scan(daemon):
    until(lambda: daemon.client.status().state == "idle")
    job = daemon.client.start_scan(bands=kills.BANDS)
    until(lambda: daemon.client.job(job).frames_stored >= 2)
    return job


@pytest.mark.parametrize("victim", kills.VICTIMS)
def test_a_kill_loses_nothing(daemon, victim):
    kills.kill_during_a_scan(daemon, victim, random.Random(victim))


def test_abort_closes_the_light_though_the_camera_hangs_for_ever(daemon):
    kills.abort_with_a_hung_camera(daemon)


def test_an_abort_closes_the_light_though_acquisition_is_frozen(daemon):
    job = running_scan(daemon)
    daemon.processes()["acquisition"].suspend()
    assert daemon.client.abort().light == "closed"
    job = daemon.client.wait(job)
    # The watchdog may have been quicker than the abort.
    assert job.state in ("aborted", "failed") and not daemon.bench.open_shutters()
    assert len(list(StoredScan(job.path).cube().frames())) == job.frames_stored


def test_a_retake_that_died_before_its_first_frame_is_not_called_complete(daemon):
    client = daemon.client
    until(lambda: client.status().state == "idle")
    job = client.scan(bands="500,510")
    # Its first frame, after the checks of the room, the subject and the lamp, never comes.
    daemon.bench.inject("hung_camera", after=3)
    client.retake(job, [FramePlace(acquisition="reflectance", index=0)])
    daemon.processes()["acquisition"].suspend()
    client.abort()
    job = client.wait(job, timeout=60)
    daemon.bench.clear_faults()
    assert job.state in ("aborted", "failed") and job.frames_stored == 2


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_disk_that_fills_stops_the_scan_cleanly(daemon):
    job = running_scan(daemon)
    acquisition = daemon.processes()["acquisition"]
    unlimited = acquisition.rlimit(psutil.RLIMIT_FSIZE)
    acquisition.rlimit(psutil.RLIMIT_FSIZE, (20_000, unlimited[1]))
    job = daemon.client.wait(job)
    acquisition.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    assert job.state == "failed" and "could not be stored" in job.error and not daemon.bench.open_shutters()
    assert len(list(StoredScan(job.path).cube().frames())) == job.frames_stored >= 2
    assert daemon.client.wait(daemon.client.resume(job)).state == "complete"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system with no room")
def test_a_scan_that_would_not_fit_is_refused(daemon):
    with pytest.raises(InputError, match="GB free"):
        daemon.client.scan(bands=kills.BANDS, out="/proc/scan")


def test_threads_and_descriptors_stay_level(daemon):
    _, *before = scan_repeatedly(daemon, 10, "500")
    _, *after = scan_repeatedly(daemon, 30, "500")
    assert after[0] < before[0] + 15 and after[1] < before[1] + 15


def test_a_client_exits_though_its_daemon_is_dead_and_termination_closes_the_light(daemon):
    program = "from bandloom.client import Client; c = Client(%r, timeout=1)\n"
    program += "print(c.status().state); input(); c.abort()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", program % str(daemon.home.root)], **pipes) as client:
        client.stdout.readline()
        job, family = running_scan(daemon), list(daemon.processes().values())
        daemon.stop()
        assert not daemon.bench.open_shutters() and not psutil.wait_procs(family, 10)[1]
        assert b"NoDaemonError" in client.communicate(b"\n", timeout=30)[1]
    assert StoredScan(job.path).journal.ending.state == "aborted"
    daemon.start()
