"""Scans through a real daemon, judged by the bench's own log."""

import shutil

import numpy as np
import pytest

from bandloom.pipeline.calibrate import Calibrate
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.errors import BusyError, DeviceError, InputError
from bandloom.store.cubes import open_cube
from tests.rigs import BANDS, plan, simulated, truth_of, until


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with simulated(
        tmp_path_factory.mktemp("home"), shape=(260, 348), moving=False, clip_fraction=0.87
    ) as rig:
        yield rig


@pytest.mark.parametrize("subject", [11, 12, 13])
def test_auto_exposure_fills_the_range_with_few_retakes(rig, subject):
    rig.bench.set_subject(subject)
    job = rig.client.scan(bands=BANDS)
    cube, glare = open_cube(job.path), rig.bench.truth().glare
    dark = np.median(cube.references.dark(0).offset)
    levels = [
        (np.percentile(each.pixels[~glare], 99.5) - dark) / (cube.image.saturation - dark)
        for each in cube.frames()
    ]
    assert cube.image.saturation < 0.88 * 4096
    assert min(levels) >= 0.6 and max(levels) <= 0.9
    # A tenth for missed exposures, one repeat for each lamp, and three for bands that surprise.
    assert job.frames_stored == 46 and job.frames_exposed <= 1.1 * 46 + 2 + 3
    assert job.quality.verdict == "good"


def test_reflectance_is_the_scenes_even_on_another_machine(rig, tmp_path):
    job = rig.client.scan(bands="450:900:30")
    copy = shutil.copytree(job.path, tmp_path / "copy")
    clear = ~rig.bench.truth().glare

    def block_means(image):
        return np.where(clear, image, np.nan)[:256, :336].reshape(16, 16, 21, 16).mean(axis=(1, 3))

    frames = [frame for _, frame in run_stages([Calibrate()], open_cube(copy))]
    assert len(frames) == 16
    for frame in frames:
        error = block_means(frame.pixels) - block_means(rig.bench.reflectance(frame.header.wavelength_nm))
        assert np.isfinite(error).mean() > 0.7
        assert np.nanmax(np.abs(error)) < 0.01


def test_a_limit_or_a_fixed_exposure_is_kept(rig):
    limited = rig.client.scan(plan("450:500:10", max_exposure_ms=3))
    fixed = rig.client.scan(plan("450:500:10", exposure_ms=7.5))
    for job, exposure in ((limited, 3), (fixed, 7.5)):
        frames = list(rig.client.frames(job))
        assert {each.exposure_ms for each in truth_of(rig.bench, frames)[1:]} == {exposure}
    assert fixed.frames_exposed == 6 + 1  # The lamp is checked at the end.


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"bands": "940:960:10"}, "960 nm is outside .* 'lctf'"),
        ({"bands": "455"}, "white reference.*lack 455 nm"),
        ({"settings": {"binning": 2}}, "dark reference.*binning was 1 and is now 2"),
        ({"settings": {"crop": [0, 0, 64, 64]}}, "crop"),
        ({"bands": "500", "lamp": "infrared"}, "lamp at 500 nm was xenon"),
        ({"lamp": "torch"}, "torch"),
        ({"camera": "webcam"}, "camera"),
        ({"exposure_ms": 1e-6}, "exposure_ms"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_before_the_light_opens(rig, fields, named):
    moves, scans = len(rig.bench.light_log()), sorted(rig.daemon.home.scans.glob("*"))
    with pytest.raises(InputError, match=named):
        rig.client.scan(plan(**fields))
    assert not any(move.is_open for move in rig.bench.light_log()[moves:])
    assert sorted(rig.daemon.home.scans.glob("*")) == scans
    assert rig.client.status().state == "idle"


def test_a_stored_scan_is_never_overwritten(rig, tmp_path):
    first = rig.client.scan(bands="500", out=tmp_path / "scan")
    with pytest.raises(InputError, match="already exists"):
        rig.client.scan(bands="600", out=tmp_path / "scan")
    assert open_cube(first.path).image.wavelengths_nm == (500,)


def test_references_are_taken_and_matched_by_the_product(rig):
    binned = plan("500:520:10", settings={"binning": 4})
    for kind in ("dark", "white"):
        with pytest.raises(InputError, match=f"needs a {kind} reference"):
            rig.client.scan(binned)
        rig.client.reference(kind, binned)
    assert open_cube(rig.client.scan(binned).path).image.shape == (3, 65, 87)
    assert rig.client.scan(bands="500").state == "complete"


def test_a_dim_white_is_refused_and_never_used(rig):
    dim = plan("947", max_exposure_ms=0.2)
    job = rig.client.wait(rig.client.start_reference("white", dim))
    assert job.state == "failed" and "too dim" in job.error
    with pytest.raises(InputError, match="white reference"):
        rig.client.scan(dim)


def test_an_idle_daemon_follows_its_devices_and_rehearses(rig):
    def reading(device, name):
        return rig.client.status().devices[device].readings.get(name)

    rig.client.set_device("emission", "position", "490lp")
    assert reading("emission", "position") == "490lp" and reading("camera", "columns") == 348
    rig.bench.inject("power_cycle", "shutters")
    until(lambda: reading("emission", "position") == "open")
    rehearsal = rig.client.dry_run(bands=BANDS)
    assert (rehearsal.frames, rehearsal.problems) == (46, ())
    assert rehearsal.seconds[0] < rehearsal.seconds[1]


def test_abort_closes_the_light_and_the_next_scan_has_none_of_its_frames(private_home):
    with simulated(private_home, time_scale=1) as rig:
        first = rig.client.start_scan(bands=BANDS)
        until(lambda: rig.client.status().frames_stored >= 2)
        with pytest.raises(BusyError):
            rig.client.start_scan(bands=BANDS)
        assert rig.client.abort().light == "closed" and not rig.bench.open_shutters()
        until(lambda: rig.client.status().state == "idle")
        second = rig.client.start_scan(bands="600:620:10")
        assert [(each.header.scan_id, each.header.wavelength_nm) for each in rig.client.frames(second)] == [
            (second.id, nm) for nm in (600, 610, 620)
        ]
        aborted = rig.client.wait(first)
        kept = list(open_cube(aborted.path).frames())
        assert aborted.state == "aborted" and len(kept) == aborted.frames_stored < 46
        assert all(truth.settled and truth.lamps for truth in truth_of(rig.bench, kept))


def test_an_absent_device_is_named_and_the_light_stays_closed(private_home):
    def unplug(rig):
        return rig.replace(filters={"lctf": rig.filters["lctf"].replace(port=str(private_home / "no-port"))})

    with pytest.raises(DeviceError, match="lctf"), simulated(private_home, None, unplug):
        pass
    assert not (private_home / "private/daemon.json").exists()
