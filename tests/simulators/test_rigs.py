"""Each rig's physics and truth, through the real drivers."""

import cv2
import numpy as np
import pytest

from bandloom.drivers.micromanager.core import Core
from bandloom.protocols.errors import InputError
from bandloom.protocols.plan import CameraSettings
from bandloom.simulators.bench import Bench, BenchConfig
from bandloom.simulators.cameras.camera import BenchCamera
from tests.simulators.connected import Connected


def running(rig, shape, **config):
    @pytest.fixture(scope="module")
    def fixture():
        with (
            Bench(BenchConfig(rig=rig, shape=shape, time_scale=0, **config)) as bench,
            Connected(bench) as devices,
        ):
            yield devices

    return fixture


lctf = running("lctf", (72, 96), moving=False)
dual = running("dual-lctf", (96, 128), moving=False)
pushbroom = running("pushbroom", (1000, 48))
widefield = running("widefield", (96, 128))


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_gfp_marks_the_tumour_over_autofluorescence(lctf):
    labels, glare = lctf.bench.truth()
    lctf.light("xenon", excitation="455", emission="490lp")
    green, orange = (lctf.signal("subject", 150, nm) for nm in (510, 580))
    tumour, healthy = (labels == 2) & ~glare, (labels == 1) & ~glare
    assert green[tumour].mean() > 2 * green[healthy].mean() > 100
    assert 0.5 < orange[tumour].mean() / orange[healthy].mean() < 1.5
    assert correlation(green, lctf.bench.fluorophores()["GFP"]) > 0.85
    assert lctf.last.wheels == {"excitation": "455", "emission": "490lp"}
    assert lctf.signal("white", 150, 520).mean() < 2


def test_the_xenon_is_lit_and_its_supply_puts_it_out(lctf):
    lctf.light("xenon")
    assert lctf["xenon"].is_on()
    lctf["xenon"].switch(False)
    assert lctf.signal("white", 5, 600).mean() < 1
    assert (lctf.last.lamps, lctf.last.shone["xenon"]) == (("xenon",), False)
    lctf["xenon"].switch(True)
    assert lctf.signal("white", 5, 600).mean() > 1000
    assert lctf.last.shone == {"xenon": True, "infrared": False}


def test_two_cameras_agree_on_their_overlap_through_the_true_transform(dual):
    bench, seen = dual.bench, {}
    dual.light("halogen")
    for camera in ("vis", "nir"):
        subject, white = (dual.signal(target, 4, 690, camera) for target in ("subject", "white"))
        seen[camera] = np.where(bench.truth(camera).glare, np.nan, 0.99 * subject / white)
        assert abs(np.nanmean(seen[camera] - bench.reflectance(690, camera))) < 0.003
    assert (seen["vis"].shape, seen["nir"].shape) == ((96, 128), (130, 170))
    truth = bench.reflectance(690, "nir")
    moved = cv2.warpAffine(truth, bench.camera_transform("nir", "vis"), (128, 96))
    assert correlation(moved, bench.reflectance(690)) > 0.97
    assert correlation(cv2.resize(truth, (128, 96)), bench.reflectance(690)) < 0.9
    plan = dual.rig.plan
    assert sorted({nm for each in plan.acquisitions for nm in each.bands}) == list(range(450, 991, 10))
    with pytest.raises(InputError, match="no camera 'uv'"):
        bench.truth("uv")
    with pytest.raises(InputError, match="no spectrograph"):
        bench.wavelength_map()


def test_the_halogen_dims_through_its_analogue_output(dual):
    dual.light("halogen")
    signals = []
    for level in (0.5, 1):
        dual["halogen"].set_level(level)
        signals.append(dual.signal("white", 4, 690, "vis").mean())
    assert signals[0] / signals[1] == pytest.approx(0.5, abs=0.01)


def test_qcam_and_iidc_start_with_eight_bits_and_each_snap_is_fetched_once(dual):
    dual.light(None)
    for camera in ("vis", "nir"):
        core = Core()
        core.loadPyDevice("Camera", BenchCamera(**dual.rig.cameras[camera].options))
        core.initializeAllDevices()
        core.setCameraDevice("Camera")
        core.snapImage()
        pixels = core.getImage()
        assert pixels.dtype == np.uint8
        assert (np.median(pixels) == 0) == (camera == "nir")
        with pytest.raises(RuntimeError, match="no snapped image"):
            core.getImage()
        core.snapImage()
        with pytest.raises(RuntimeError, match="not been fetched"):
            core.snapImage()
        core.unloadAllDevices()


def test_the_line_lamp_shows_the_true_wavelengths_at_the_papers_resolution(pushbroom):
    pushbroom["camera"].configure(CameraSettings())
    pushbroom.light("line")
    frame, true_nm = pushbroom.signal("blank", 20), pushbroom.bench.wavelength_map()
    for line_nm in pushbroom.rig.lamps["line"].lines_nm:
        near = frame * (np.abs(true_nm - line_nm) < 4)
        errors_nm = (near * true_nm).sum(axis=0) / near.sum(axis=0) - line_nm
        assert abs(errors_nm.mean()) < 0.05
        assert errors_nm.std() < 0.1
        width_nm = 2.355 * np.sqrt((near * (true_nm - line_nm) ** 2).sum() / near.sum())
        assert width_nm == pytest.approx(2.8, abs=0.15)
    assert np.ptp(true_nm[500]) > 2
    assert np.abs(true_nm[:, 24] - np.linspace(*true_nm[[0, -1], 24], 1000)).max() > 3


def test_the_stage_picks_the_line_and_the_blank_holds_the_slides_glow(pushbroom):
    pushbroom["camera"].configure(CameraSettings(em_gain=50))
    pushbroom.light("xenon", excitation="330-385")
    lines, red = pushbroom.rig.plan.acquisitions[0].lines, np.abs(pushbroom.bench.wavelength_map() - 637) < 8
    blank = pushbroom.signal("blank", 5)
    assert blank[100:200].mean() > 100
    pushbroom["holder"].present("subject")
    scan = []
    for index in range(lines.count):
        position_um = lines.start_um + index * lines.step_um
        pushbroom.move(position_um)
        scan.append(((pushbroom.take(5) - blank) * red).sum(axis=0))
        last = pushbroom.last
        assert (last.position_um, last.smeared, last.em_gain) == (
            pytest.approx(position_um, abs=0.1),
            False,
            50,
        )
    assert correlation(np.array(scan), cv2.blur(pushbroom.bench.fluorophores()["porphyrin"], (1, 3))) > 0.8
    assert pushbroom.take(500).max() == pushbroom.rig.cameras["camera"].saturation < 2**16 - 1


def test_a_new_em_gain_takes_time_to_hold(pushbroom):
    pushbroom["camera"].configure(CameraSettings())
    # The driver goes on believing that it holds at once.
    pushbroom.bench.set_time_scale(100)
    pushbroom["camera"].configure(CameraSettings(em_gain=200))
    pushbroom.bench.set_time_scale(0)
    pushbroom.take()
    assert 1 < pushbroom.last.em_gain < 100


def test_a_line_exposed_on_the_move_is_logged_as_smeared(pushbroom):
    pushbroom["camera"].configure(CameraSettings())
    pushbroom.move(1000)
    pushbroom.bench.set_time_scale(1)
    pushbroom["relay"].start_move(45_000)
    pushbroom.take(5)
    pushbroom["relay"].stop()
    pushbroom.bench.set_time_scale(0)
    assert (pushbroom.last.smeared, pushbroom.last.settled) == (True, False)


def test_nine_images_in_colour_of_a_subject_that_moves(widefield):
    labels, glare = widefield.bench.truth()
    images, poses = {}, set()
    for acquisition in widefield.rig.plan.acquisitions:
        widefield.light("xenon", **acquisition.wheels)
        images[acquisition.name] = widefield.take(25) - 100
        poses.add(widefield.last.pose)
    assert len(images) == len(poses) == 9
    assert widefield.rig.cameras["camera"].bayer == "RGGB"
    blue = images["narrowband-430"]
    assert np.median(blue[1::2, 1::2]) > 5 * np.median(blue[::2, ::2])
    plain, crossed = (
        images[name][glare].mean() / images[name].mean() for name in ("white", "cross-polarised")
    )
    assert crossed < 1.2 < 2 < plain
    glow, tumour = images["fluorescence-405"], labels[::2, ::2] == 2
    red, green = glow[::2, ::2], glow[::2, 1::2]
    assert green[tumour].mean() < 0.8 * green[~tumour].mean()
    assert (red / green)[tumour].mean() > 1.15 * (red / green)[~tumour].mean()


@pytest.mark.parametrize("rig", ["dual-lctf", "pushbroom", "widefield"])
def test_a_cube_is_replayed_on_every_rig(rig, tmp_path):
    np.linspace(0.1, 0.8, 2 * 21 * 31, dtype=np.float32).tofile(tmp_path / "cube.raw")
    (tmp_path / "cube.hdr").write_text(
        "ENVI\nsamples = 31\nlines = 21\nbands = 2\nheader offset = 0\ndata type = 4\ninterleave = bsq\n"
        "byte order = 0\nwavelength units = nm\nwavelength = {500, 600}\n"
    )
    config = BenchConfig(rig=rig, scene=str(tmp_path / "cube.hdr"), time_scale=0, stage="optosigma")
    with Bench(config) as bench, Connected(bench) as devices:
        first, truth = devices.rig.plan.acquisitions[0], bench.reflectance(680)
        assert truth.shape == (21, 31)
        devices.light(next(iter(devices.rig.lamps)), **first.wheels)
        taking = (4, first.bands and 680, first.camera or "camera")
        seen = devices.signal("subject", *taking) / devices.signal("white", *taking).clip(min=1)
        if first.lines:
            assert first.lines.count == 21
            seen, truth = seen[400:600], truth[0]
        elif not first.bands:
            seen, truth = seen[::2, 1::2], bench.reflectance(545)[::2, 1::2]
        assert seen.mean() == pytest.approx(truth.mean(), abs=0.03)
