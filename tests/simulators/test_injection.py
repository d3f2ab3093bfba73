"""Each fault does what it says, and the bench's log tells the truth about it."""

import subprocess
import sys
import time
import zlib

import numpy as np
import pytest

from bandloom.drivers.micromanager.core import Core
from bandloom.protocols.clock import sleep_until
from bandloom.protocols.errors import DeviceError, InputError
from bandloom.simulators.bench import Bench, BenchConfig, Fault
from bandloom.simulators.cameras.camera import BenchCamera
from tests.rigs import until
from tests.simulators.connected import Connected

CONFIG = BenchConfig(shape=(32, 48), time_scale=0, moving=False)


class BareCamera:
    """Without a driver's guards, which would hide what the camera does."""

    def __init__(self, bench):
        self.core = Core()
        self.core.loadPyDevice("Camera", BenchCamera(**bench.rig().cameras["camera"].options))
        self.core.initializeAllDevices()
        self.core.setCameraDevice("Camera")

    def take(self, exposure_ms=None):
        if exposure_ms:
            self.core.setExposure(exposure_ms)
        self.core.snapImage()
        return self.core.getImage()


@pytest.fixture(scope="module")
def running():
    with Bench(CONFIG) as bench, Connected(bench) as devices:
        yield devices


@pytest.fixture
def devices(running):
    running.bench.clear_faults()
    running.bench.set_time_scale(0)
    running.light("xenon")
    running["holder"].present("white")
    running["lctf"].tune(600)
    return running


@pytest.fixture
def bench(devices):
    return devices.bench


@pytest.fixture
def camera(bench):
    bare = BareCamera(bench)
    yield bare
    bare.core.unloadAllDevices()


def test_a_dropped_and_a_repeated_frame_strike_when_due_and_are_never_logged_as_delivered(bench, camera):
    bench.inject("dropped_frame", after=1)
    bench.inject("repeated_frame", after=2)
    first = camera.take(2)
    with pytest.raises(Exception, match="timed out"):
        camera.take(3)
    assert np.array_equal(camera.take(4), first)
    assert camera.take(5).mean() > first.mean()
    logged = bench.exposures()[-4:]
    assert [each.delivered for each in logged] == [True, False, False, True]
    assert [each.exposure_ms for each in logged if each.crc32 == zlib.crc32(first)] == [2]


def test_a_seed_fixes_which_frames_are_struck(bench, camera):
    def struck(seed):
        camera.take()
        bench.inject("repeated_frame", rate=0.4, seed=seed)
        for _ in range(20):
            camera.take()
        bench.clear_faults()
        return [each.delivered for each in bench.exposures()[-20:]]

    assert struck(1) == struck(1) != struck(2)


@pytest.mark.parametrize("late", [1, 3])
def test_stale_settings_are_misreported(bench, camera, late):
    for _ in range(3):
        camera.take(2)
    bench.inject("stale_settings", amount=late)
    means = [camera.take(6).mean() for _ in range(4)]
    assert camera.core.getExposure() == 6
    assert [each.exposure_ms for each in bench.exposures()[-4:]] == [2] * late + [6] * (4 - late)
    assert means[late] > 2 * means[late - 1]


def test_a_reset_camera_forgets_its_settings(bench, camera):
    camera.core.setProperty("Camera", "Binning", 2)
    bench.inject("camera_reset", after=1)
    assert camera.take(3).shape == (16, 24)
    assert camera.take().shape == (32, 48)
    assert camera.core.getExposure() == bench.exposures()[-1].exposure_ms == 10


def test_a_non_linear_camera_loses_bright_signal(bench, camera):
    def bend():
        low, middle, high = (camera.take(ms).mean() for ms in (1, 5, 9))
        return (high - middle) / (middle - low)

    assert bend() == pytest.approx(1, abs=0.005)
    bench.inject("nonlinear_camera")
    assert bend() < 0.95


def test_a_snap_can_return_before_its_exposure_has_ended(bench, camera):
    bench.set_time_scale(1)
    bench.inject("late_exposure", amount=700)
    began = time.perf_counter()
    camera.take(1)
    assert bench.exposures()[-1].time >= began + 0.7


def test_a_slow_filter_has_not_settled_when_the_rig_says(bench, devices, camera):
    bench.set_time_scale(0.1)
    bench.inject("slow_filter", amount=10_000)
    sleep_until(devices["lctf"].tune(500) + 0.005)
    camera.take()
    assert not devices.last.settled


def test_a_stuck_shutter_passes_light_that_its_controller_denies(bench, devices, camera):
    bench.inject("stuck_shutter", "xenon")
    devices.light(None)
    assert not any(devices["shutters"].shutters().values())
    assert bench.open_shutters() == {"A"}
    assert bench.light_log()[-1].is_open
    assert camera.take(5).mean() > 1000


def test_a_lamp_without_a_supply_fails_silently(bench, devices, camera):
    devices.light("infrared")
    bench.inject("lamp_failure", "infrared", after=1)
    assert camera.take(20).mean() > 1000 > 110 > camera.take(20).mean()
    assert [each.shone["infrared"] for each in bench.exposures()[-2:]] == [True, False]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "gremlins"}, "kind"),
        ({"kind": "lost_steps"}, "none that can"),
        ({"kind": "late", "device": "camera"}, "choose one of shutters, lctf, xenon"),
        ({"kind": "schedule"}, "give a schedule"),
    ],
)
def test_a_fault_that_cannot_happen_is_refused(bench, fault, cause):
    with pytest.raises(InputError, match=cause):
        bench.inject(**fault)


def test_the_bench_serves_on_after_a_program_is_killed_in_a_hung_snap(bench, camera):
    program = (
        "from bandloom.simulators.cameras.camera import BenchCamera\n"
        "import numpy, threading\n"
        f"snaps = BenchCamera(**{bench.rig().cameras['camera'].options}).start_sequence(2, numpy.empty)\n"
        "next(snaps)\n"
        "hung = threading.Thread(target=next, args=[snaps])\n"
        "hung.start(); hung.join(0.5); print(hung.is_alive(), flush=True)\n"
    )
    before = len(bench.exposures())
    bench.inject("hung_camera", after=1)
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as process:
        answer = process.stdout.readline()
        process.kill()
    assert answer == "True\n"
    bench.clear_faults()
    assert camera.take(5).mean() > 1000
    assert len(bench.exposures()) == before + 2


def test_pulses_step_the_filter_and_can_be_lost_or_doubled_and_supplies_and_lines_fail():
    faults = (Fault(kind="lost_pulse", after=1), Fault(kind="doubled_pulse", after=2))
    with Bench(CONFIG.replace(triggered=True, faults=faults)) as bench, Connected(bench) as devices:
        assert devices.rig.cameras["camera"].triggers_filter
        camera = BareCamera(bench)
        devices["lctf"].arm([500, 510, 520, 530, 540])
        for _ in range(4):
            camera.take()
        assert [each.wavelength_nm for each in bench.exposures()] == [500, 510, 510, 530]

        devices.light("xenon")
        bench.inject("lamp_failure", "xenon")
        camera.take()
        assert not devices.last.shone["xenon"]
        with pytest.raises(DeviceError, match=r"^xenon"):
            devices["xenon"].is_on()

        bench.inject("schedule", "shutters", schedule={"at": {0: "power_cycle"}})
        devices["shutters"].shutters()
        until(lambda: not bench.open_shutters())


def test_a_stage_that_loses_steps_arrives_short():
    with Bench(CONFIG.replace(rig="pushbroom")) as bench, Connected(bench) as devices:
        devices.move(1000)
        bench.inject("lost_steps", amount=4)
        with pytest.raises(DeviceError, match=r"^relay"):
            devices.move(1010)
        devices.take()
        assert devices.last.position_um == pytest.approx(1006, abs=0.1)
        assert devices["camera"].temperature_c() == -70
        bench.inject("failed_cooler")
        assert devices["camera"].temperature_c() == 20
