"""The bench through the real drivers."""

import contextlib
import subprocess
import sys
import time
import zlib

import numpy as np
import psutil
import pytest

from bandloom.drivers.registry import connect
from bandloom.protocols.clock import sleep_until
from bandloom.protocols.errors import BandloomError, DeviceError, InputError
from bandloom.protocols.plan import CameraSettings
from bandloom.simulators.bench import Bench, BenchConfig

SMALL = BenchConfig(shape=(96, 128), time_scale=0)
STILL = ((1, 0, 0), (0, 1, 0))


class Devices(contextlib.ExitStack):
    def __init__(self, bench):
        super().__init__()
        rig = bench.rig()
        specs = {**rig.cameras, **rig.filters, **rig.controllers, "holder": rig.holder}
        self.camera, self.filter, self.shutters, self.holder = (
            self.enter_context(contextlib.closing(connect(name, spec))) for name, spec in specs.items()
        )
        self.sensor = self.camera.configure(CameraSettings())

    def take(self, nm, exposure_ms=10):
        sleep_until(self.filter.tune(nm))
        self.camera.set_exposure(exposure_ms)
        self.camera.snap()
        return self.camera.read()


@pytest.fixture(scope="module")
def running():
    with Bench(SMALL) as bench:
        yield bench


@pytest.fixture
def bench(running):
    running.set_time_scale(0)
    running.set_room_light(0)
    running.set_subject(0, seed=0)
    return running


@pytest.fixture
def devices(bench):
    with Devices(bench) as devices:
        yield devices


@pytest.mark.parametrize(("nm", "shutter", "lamp"), [(560, "A", "xenon"), (880, "B", "infrared")])
def test_frames_calibrate_to_the_truth_and_are_logged(bench, devices, nm, shutter, lamp):
    devices.shutters.set_shutter(shutter, True)
    frames = {}
    for target in ("cap", "white", "subject"):
        devices.holder.present(target)
        frames[target] = devices.take(nm, 8.004)
    dark = frames["cap"].astype(float)
    error = (frames["subject"] - dark) / (frames["white"] - dark) * 0.99 - bench.reflectance(nm)
    error[bench.truth().glare] = 0
    assert np.abs(error.reshape(6, 16, 8, 16).mean(axis=(1, 3))).max() < 0.003
    assert frames["white"][0, 0] < 0.8 * frames["white"][48, 64]
    for (target, pixels), logged in zip(frames.items(), bench.exposures()[-3:], strict=True):
        assert (logged.target, logged.crc32) == (target, zlib.crc32(pixels))
        assert (logged.exposure_ms, logged.wavelengths_nm, logged.lamps) == (8.0, ((nm, 1),), (lamp,))
        assert logged.settled


def test_a_frame_exposed_before_the_filter_settled_shows_a_mixed_spectrum():
    with Bench(SMALL.replace(settle_ms=60_000)) as bench, Devices(bench) as devices:
        devices.shutters.set_shutter("A", True)
        devices.holder.present("white")
        right, before = devices.take(450).mean(), devices.take(600).mean()
        # The driver goes on believing that the filter settles at once.
        bench.set_time_scale(1)
        hasty = devices.take(450).mean()
        logged = bench.exposures()[-1]
    stale = dict(logged.wavelengths_nm)[600]
    assert not logged.settled
    assert stale > 0.2
    assert hasty == pytest.approx(stale * before + (1 - stale) * right, rel=0.01)


def test_the_rigs_own_delays_suffice_and_tuning_hides_behind_readout(bench):
    bench.set_time_scale(0.5)
    with Devices(bench) as devices:
        settled_at = devices.filter.tune(498)
        for nm in range(500, 510, 2):
            sleep_until(settled_at)
            devices.camera.snap()
            settled_at = devices.filter.tune(nm)
            devices.camera.read()
            assert time.perf_counter() >= bench.exposures()[-1].end_time + 0.025
    logged = [(each.wavelength_nm, each.settled) for each in bench.exposures()[-5:]]
    assert logged == [(nm, True) for nm in range(498, 508, 2)]


def test_an_early_snap_returns_before_its_readout(bench, devices):
    bench.set_time_scale(1000)
    devices.camera.set_exposure(0.01)
    began = time.perf_counter()
    devices.camera.snap()
    assert began + 0.01 <= time.perf_counter() < began + 50


def test_the_first_band_sees_the_subject_where_it_lies_and_seeds_repeat(bench, devices):
    def scan():
        devices.shutters.set_shutter("A", False)
        devices.holder.present("subject")
        devices.take(700)
        devices.shutters.set_shutter("A", True)
        for nm in (500, 500, 510, 500, 520):
            devices.take(nm)
        return [(each.pose, each.crc32) for each in bench.exposures()[-6:]]

    first, second = scan(), scan()
    assert [pose == STILL for pose, _ in first] == [True, True, True, False, True, False]
    assert len({crc for _, crc in first + second}) == 12
    assert first[-1][0] != second[-1][0]
    bench.set_subject(0, seed=0)
    assert scan() == first


def test_another_subject_has_another_truth(bench):
    before = bench.truth().labels
    bench.set_subject(1)
    assert set(np.unique(before)) == {1, 2}
    assert (bench.truth().labels != before).any()


def test_room_light_has_a_spectrum_and_the_cap_stops_it(bench, devices):
    dark = devices.take(546).mean()
    bench.set_room_light(1)
    assert devices.take(546).mean() - dark > 100
    assert devices.take(900).mean() - dark < 1
    devices.holder.present("cap")
    assert devices.take(546).mean() == pytest.approx(dark, abs=0.2)
    assert devices.take(546, 1000).mean() > dark + 5


def test_binning_sums_charge_and_a_crop_is_in_binned_pixels(devices):
    dark = devices.take(600, 2).mean()
    devices.shutters.set_shutter("A", True)
    whole = devices.take(600, 2) - dark
    devices.camera.configure(CameraSettings(binning=2, crop=(10, 4, 20, 30)))
    expected = whole[8:68, 20:60].reshape(30, 2, 20, 2).sum(axis=(1, 3))
    assert np.median(np.abs((devices.take(600, 2) - dark) / expected - 1)) < 0.02


def test_the_light_is_logged(bench, devices):
    began = time.perf_counter()
    for shutter, is_open in (("A", True), ("B", True), ("A", False)):
        devices.shutters.set_shutter(shutter, is_open)
    moves = [(move.shutter, move.is_open) for move in bench.light_log() if move.time >= began]
    assert moves == [("A", True), ("B", True), ("A", False)]
    assert bench.open_shutters() == {"B"}


def test_bad_requests_are_refused_and_the_bench_carries_on(bench, devices):
    with pytest.raises(InputError, match="scale"):
        bench.set_time_scale(-1)
    with pytest.raises(InputError, match="target"):
        devices.holder.present("lunch")
    with pytest.raises(InputError, match="reads back 10 ms"):
        devices.camera.set_exposure(1e6)
    assert devices.take(600).shape == (96, 128)


def test_a_blocking_16_bit_camera_that_clips_early_and_then_loses_its_bench():
    config = SMALL.replace(early_snap=False, bit_depth=16, clip_fraction=0.8, time_scale=1, moving=False)
    with Bench(config) as bench, Devices(bench) as devices:
        devices.shutters.set_shutter("A", True)
        assert devices.take(600, 50).max() == devices.sensor.saturation == 52428
        sleep_until(devices.filter.tune(610))
        devices.camera.snap()
        assert time.perf_counter() >= bench.exposures()[1].end_time + 0.05
        assert bench.exposures()[1].pose == STILL
        devices.camera.read()
        bench.close()
        with pytest.raises(DeviceError, match=r"^camera: "):
            devices.camera.snap()
        with pytest.raises(BandloomError, match="not running"):
            bench.rig()


def test_the_bench_ends_when_its_parent_is_killed():
    program = (
        "from bandloom.simulators.bench import Bench, BenchConfig\n"
        "with Bench(BenchConfig(shape=(16, 16))) as bench:\n"
        "    print(bench._process.pid, flush=True)\n"
        "    input()\n"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, stderr=-1) as parent:
        assert psutil.pid_exists(int(parent.stdout.readline()))
        parent.kill()
        # The bench shares this pipe, so it closes only once both have gone.
        assert parent.communicate(timeout=60)[1] == b""
