import cv2
import numpy as np
import pytest

from bandloom.simulators.cameras.sensor import EMCCD, READ_NOISE, Ccd, Electronics
from bandloom.simulators.offline import PushbroomCube, SimulatedCube, WidefieldSubject
from bandloom.simulators.optics.spectra import XENON
from bandloom.simulators.phantom import GRADES, make_phantom
from bandloom.simulators.section import make_section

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


@pytest.mark.parametrize(("gain", "excess"), [(1, 1), (100, 2)])
def test_em_gain_multiplies_the_signal_and_doubles_its_variance(gain, excess):
    sensor, rng = Ccd((128, 128), 16, chip=EMCCD), np.random.default_rng(0)
    electronics, light = Electronics(em_gain=gain), np.full(sensor.shape, 400, np.float32)
    counts = sensor.read_out(light, 0, rng, electronics=electronics) - sensor.dark(electronics).offset
    electrons = counts / sensor.counts_per_electron / gain
    assert electrons.mean() == pytest.approx(400, rel=0.01)
    assert electrons.var() == pytest.approx(excess * 400 + (EMCCD.read_noise / gain) ** 2, rel=0.05)


def test_clock_induced_charge_spikes_a_dark_frame():
    sensor, electronics = Ccd((256, 256), 16, chip=EMCCD), Electronics(em_gain=1000)
    counts = sensor.read_out(
        np.zeros(sensor.shape, np.float32), 0, np.random.default_rng(0), None, electronics
    )
    spiked = (counts - sensor.dark(electronics).offset) / sensor.counts_per_electron > 300
    assert spiked.mean() == pytest.approx(0.005 * np.exp(-0.3), rel=0.2)


def rate(cube, frame):
    dark = cube.dark(0)
    return (frame.pixels - dark.offset) / frame.header.exposure_ms - dark.rate


def test_a_fluorescence_cube_peaks_at_gfp_in_the_tumour_and_has_no_white(scene):
    cube = SimulatedCube(scene, range(490, 561, 10), moving=False, mode="fluorescence")
    rates = np.array([rate(cube, frame) for frame in cube.frames()])
    tumour, healthy = (rates[:, scene.labels == label].mean(axis=1) for label in (2, 1))
    assert cube.image.wavelengths_nm[(tumour - healthy).argmax()] == 510
    assert cube.image.wavelengths_nm[healthy.argmax()] == 530
    assert cube.references.white(0) is None


def test_a_pushbroom_cube_less_its_blank_is_a_mix_of_the_sections_fluorophores():
    section = make_section(0, (40, 48))
    cube = PushbroomCube(section, bands=120)
    lines = np.array([rate(cube, frame) - rate(cube, cube.blank(0)) for frame in cube.frames()])
    assert lines.shape == (40, 120, 48)
    assert np.array_equal(cube.band(7)[3], cube.frame(3).pixels[7])
    assert cube.spectrum(5, 3)[7] == cube.band(7)[3, 5]
    pixels = (lines / XENON.pool((3, 48))[1]).transpose(0, 2, 1).reshape(-1, 120)
    amounts = np.stack([cv2.blur(each, (1, 3)).ravel() for each in section.glow.maps], axis=1)
    spectra = dict(zip(section.glow.names, np.linalg.lstsq(amounts, pixels)[0], strict=True))
    for name, peak_nm in (("NADH", 475), ("FAD", 530), ("porphyrin", 635)):
        assert cube.image.wavelengths_nm[spectra[name].argmax()] == pytest.approx(peak_nm, abs=15)


def test_widefield_subjects_lose_autofluorescence_with_their_grade():
    def loss(subject):
        image = subject.images["fluorescence-405"]
        green, means = rate(image, image.frame(0))[::2, 1::2], []
        for region, label in ((subject.lesion, 1 + (subject.grade != "non-neoplastic")), (subject.normal, 1)):
            mask = (
                cv2.fillPoly(np.zeros((64, 86), np.uint8), [np.rint(region.outline).astype(np.int32)], 1) > 0
            )
            assert (subject.scene.labels[mask] == label).all()
            means.append(green[mask[::2, 1::2]].mean())
        return 1 - means[0] / means[1]

    losses = [
        np.mean([loss(WidefieldSubject(number, (64, 86), grade, moving=False)) for number in range(3)])
        for grade in GRADES
    ]
    assert losses == sorted(losses)
    assert losses[2] > losses[0] + 0.2
    images = WidefieldSubject(0, (64, 86)).images
    assert len({image.transforms.tobytes() for image in images.values()}) == 9
    assert sum(image.white(0) is not None for image in images.values()) == 5
