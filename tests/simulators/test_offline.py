import cv2
import numpy as np
import pytest

from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.simulators.sensor import READ_NOISE, Ccd

BANDS = range(450, 901, 10)


@pytest.fixture(scope="module")
def scene():
    return make_phantom(1, (160, 208))


def calibrated(cube, frame):
    index = frame.header.index
    dark = cube.references.dark(index)
    subject, white = (
        (each.pixels - dark.offset) / each.header.exposure_ms - dark.rate
        for each in (frame, cube.references.white(index))
    )
    return subject / white * cube.image.white_reflectance[index]


def test_frames_are_well_exposed_and_calibrate_to_the_scene(scene):
    cube = SimulatedCube(scene, BANDS, seed=0, moving=False)
    for frame in cube.frames():
        truth = cube.reflectance(frame.header.index)
        assert np.abs(truth - scene.reflectance(frame.header.wavelength_nm)).max() < 0.01
        error = calibrated(cube, frame) - truth
        assert abs(error[~scene.glare].mean()) < 0.001
        assert error[~scene.glare].std() < 0.015
        assert 0.6 < np.percentile(frame.pixels[~scene.glare], 99.5) / cube.image.saturation < 0.9
        assert (frame.pixels[scene.glare] == cube.image.saturation).mean() > 0.5
    assert 15 < np.median(cube.exposures_ms) < 25


def test_transforms_take_the_first_band_to_each_other_and_glare_stays_put(scene):
    cube = SimulatedCube(scene, BANDS, seed=2)
    *_, last = cube.frames()
    expected = cv2.warpAffine(cube.reflectance(len(BANDS) - 1), cube.transforms[-1], scene.shape[::-1])
    inside = np.zeros(scene.shape, bool)
    inside[10:-10, 10:-10] = ~scene.glare[10:-10, 10:-10]
    seen = calibrated(cube, last)
    assert np.array_equal(cube.transforms[0], np.eye(2, 3))
    assert (seen - expected)[inside].std() < 0.6 * (seen - scene.reflectance(900))[inside].std()
    assert (seen - expected)[scene.glare].min() > 0.05


def test_a_seed_fixes_the_frames(scene):
    first, again, other = (SimulatedCube(scene, [500, 600], seed) for seed in (0, 0, 1))
    assert np.array_equal(first.band(1), again.band(1))
    assert not np.array_equal(first.band(0), other.band(0))
    assert first.spectrum(5, 9)[1] == first.band(1)[9, 5]


@pytest.mark.parametrize("electrons", [0, 500, 10_000])
def test_noise_is_shot_noise_and_read_noise(electrons):
    sensor, rng = Ccd((128, 128), bit_depth=16), np.random.default_rng(0)
    first, second = (sensor.read_out(np.full(sensor.shape, electrons, np.float32), 0, rng) for _ in range(2))
    variance = ((first.astype(float) - second) / sensor.counts_per_electron).var() / 2
    assert variance == pytest.approx(electrons + READ_NOISE**2, rel=0.05)
