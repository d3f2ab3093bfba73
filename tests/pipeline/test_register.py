import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from scipy import ndimage
from scipy.io import loadmat

from bandloom.pipeline.calibrate import Calibrate
from bandloom.pipeline.register import Register, warm_up
from bandloom.pipeline.registration.warp import warp
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.frames import IDENTITY
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from tests.shared_data import shared
from tests.support.moving_cubes import (
    as_frames,
    describe,
    errors_px,
    picture_cube,
    poses,
    registered,
    set_in_motion,
)
from tests.support.registration_peers import ChainedEcc
from tests.support.tiles import repeating_scene, tiled


@pytest.fixture(scope="module")
def indian_pines():
    from tensorly.datasets import load_indian_pines

    return list(np.asarray(load_indian_pines().tensor, np.float32).transpose(2, 0, 1))


def picture(name, shape=(145, 145)):
    return picture_cube(getattr(skimage.data, name)(), shape, 2)[0]


def assert_follows(frames, truth, blank=None):
    results = registered(frames)
    assert [i for i, frame in enumerate(results) if not frame.header.usable] == ([blank] if blank else [])
    errors = errors_px([frame.header.transform for frame in results], truth, frames[0].shape)
    assert np.nanmean(errors) <= 0.3
    assert np.nanmax(errors) <= 1
    return np.nanmean(errors)


def assert_untouched(bands, mode=None):
    for band, frame in zip(bands, registered(bands, mode), strict=True):
        assert (frame.header.usable, frame.header.transform) == (True, IDENTITY)
        assert np.array_equal(frame.pixels, band)


@pytest.mark.parametrize(
    ("name", "shape", "glare"),
    [
        ("astronaut", (145, 145), np.nan),
        ("coffee", (260, 348), 1.5),
        ("gravel", (260, 348), np.nan),
        ("immunohistochemistry", (512, 512), 1.5),
    ],
)
def test_jerks_glare_inverting_contrast_and_a_blank_frame(name, shape, glare):
    still = picture_cube(getattr(skimage.data, name)(), shape, 24)
    assert_follows(*set_in_motion(still, seed=5, glare=glare))


def test_real_bands_have_half_the_error_of_chained_ecc(indian_pines):
    frames, truth, blank = set_in_motion(indian_pines[6:56], seed=6, noise=0.003)
    peer = ChainedEcc(1)
    peer_errors = errors_px([peer.locate(frame) for frame in frames], truth, frames[0].shape)
    assert assert_follows(frames, truth, blank) < np.nanmean(peer_errors) / 2


@pytest.mark.parametrize("glare", [np.nan, 1.5])
@pytest.mark.parametrize(("name", "most_lost"), [("clock", 6), ("colorwheel", 29)])
def test_a_smooth_subject_under_sharp_glare_is_followed_or_unusable(name, most_lost, glare):
    still = picture_cube(getattr(skimage.data, name)(), (260, 348), 30)
    frames, truth, _ = set_in_motion(still, seed=3, glare=glare)
    errors = errors_px([frame.header.transform for frame in registered(frames)], truth, (260, 348))
    assert np.nanmax(errors) <= 1
    assert np.isnan(errors).sum() <= most_lost


def test_a_defocused_subject_is_followed():
    still = [
        cv2.GaussianBlur(band, (0, 0), 6) for band in picture_cube(skimage.data.astronaut(), (520, 696), 30)
    ]
    assert_follows(*set_in_motion(still, seed=2))


def moving_dye(truth, photons):
    """A cell that lights a tenth of the view. Gives its bands, and each one's error in the cell's middle."""
    random = np.random.default_rng(0)
    cell = np.zeros((256, 256), np.float32)
    cell[(*random.integers(60, 140, (2, 150)),)] = 1
    cell = cv2.GaussianBlur(cell, (0, 0), 2)
    cell *= photons / cell.max()
    bands = [random.poisson(cv2.warpAffine(cell, pose, (256, 256))).astype(np.float32) for pose in truth]
    found = [frame.header.transform or np.full((2, 3), np.nan) for frame in registered(bands, "fluorescence")]
    return np.linalg.norm((found - truth) @ [100, 100, 1], axis=1)


def test_a_small_dye_is_judged_where_it_glows():
    errors = moving_dye(poses((256, 256), 28, 1), photons=20)
    assert np.isnan(errors).sum() <= 2 and np.nanmax(errors) < 1


def test_a_dye_too_faint_to_follow_cannot_drift_far_unnoticed():
    errors = moving_dye(np.array([[[1, 0, 0.3 * band], [0, 1, 0]] for band in range(28)]), photons=1.5)
    assert np.nanmax(errors) < 3.5


def test_a_first_band_of_noise_and_glare_at_an_unknown_level(indian_pines):
    frames, truth, blank = set_in_motion(indian_pines[:40], seed=3, noise=0.003, glare=1.5)
    results = registered([np.minimum(frame, 1.5) for frame in frames])
    errors = errors_px([frame.header.transform for frame in results], truth, (145, 145))
    assert np.delete(errors, blank).max() < 0.6


def test_a_simulated_scan():
    cube = SimulatedCube(make_phantom(12, (260, 348)), range(450, 901, 10), seed=12)
    assert np.abs(cube.transforms[:, :, 2]).max() > 1
    assert_follows([frame.pixels for _, frame in run_stages([Calibrate()], cube)], cube.transforms)


def test_a_full_size_scan_that_jumps_between_far_bands():
    scene = make_phantom(13)
    still = [scene.reflectance(nm) for nm in (560, 800, 450, 900, 620, 500, 700)]
    assert_follows(*set_in_motion(still, seed=13, noise=0.005))


@pytest.mark.parametrize("shape", [(145, 145), (600, 600)])
def test_pixels_return_to_their_place_or_have_no_value(shape):
    reference = picture("chelsea", shape)
    moved = np.roll(reference, (-7, 12), (0, 1))
    moved[50, 62] = np.nan
    given = moved.copy()
    result = registered([reference, given])[1]
    assert np.allclose(result.header.transform, [[1, 0, 12], [0, 1, -7]], atol=0.1)
    known = np.isfinite(result.pixels)
    assert not known[:7].any() and not known[:, -12:].any() and not known[57, 50]
    assert (~known[7:, :-12]).sum() <= 4
    assert np.abs(result.pixels - reference)[known].mean() < 0.002
    assert np.array_equal(given, moved, equal_nan=True)


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (0.4, 1.01), (-0.7, 0.99), (25, 1.2), (180, 1)])
def test_large_frames_are_warped_as_scipy_does_it(degrees, scale):
    pixels = np.random.default_rng(0).random((520, 600), np.float32)
    transform = cv2.getRotationMatrix2D((280, 250), degrees, scale) + np.array([[0, 0, 3.3], [0, 0, -6.2]])
    x, y = np.tensordot(transform, [*np.mgrid[:520, :600][::-1], np.ones(pixels.shape)], 1)
    expected = ndimage.map_coordinates(pixels, [y, x], order=1, mode="nearest")
    expected[(np.abs(x - 299.5) > 300) | (np.abs(y - 259.5) > 260)] = np.nan
    result = np.zeros_like(pixels)
    warp(pixels, transform, result)
    assert np.allclose(result, expected, atol=1e-5, equal_nan=True)


def test_a_small_scene_stays_sharper_than_bilinear_weights_leave_it(indian_pines):
    band, shift = indian_pines[40], np.array([[1, 0, 3.5], [0, 1, 2.5]])
    moved = cv2.warpAffine(band, shift, (145, 145), None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)
    bilinear = cv2.warpAffine(moved, shift, (145, 145), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    ours = registered([band, moved])[1].pixels
    assert np.abs(ours - band)[8:-8, 8:-8].mean() < 0.7 * np.abs(bilinear - band)[8:-8, 8:-8].mean()


def test_what_cannot_be_aligned_is_unusable_and_does_not_mislead_the_next_band():
    subject = picture("astronaut")
    strangers = [picture("camera"), np.full_like(subject, np.nan), np.zeros_like(subject), subject.T]
    bands = [np.zeros_like(subject), subject, *strangers, np.roll(subject, 9, 1), *strangers, subject]
    headers = [frame.header for frame in registered(bands, "reflectance")]
    assert [i for i, header in enumerate(headers) if header.usable] == [1, 6, 11]
    assert all(header.transform is None for header in headers if not header.usable)
    assert np.allclose([headers[i].transform[0][2] for i in (1, 6, 11)], [0, 9, 0], atol=0.1)


def test_a_very_large_repeating_scene_is_untouched_until_it_moves():
    tile, shape = repeating_scene()[0], (768, 3072)
    bands = [tiled(tile[band], shape).astype(np.float32) for band in (0, 60, 76, 90, 100)]
    bands[-1] = np.roll(bands[-1], (3, -21), (0, 1))
    *still, moved = (frame.header.transform for frame in registered(bands))
    assert still == [IDENTITY] * 4
    assert errors_px([moved], np.array([[1, 0, -21], [0, 1, 3]]), shape) < 0.3


def test_another_programs_cube_may_not_drift_unnoticed(indian_pines):
    truth = np.array([[[1, 0, 0.8 * far], [0, 1, 0.5 * far]] for far in np.linspace(0, 1, 30)])
    moved = [
        cv2.warpAffine(band, pose, (145, 145), None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)
        for band, pose in zip(indian_pines[10:40], truth, strict=True)
    ]
    assert_follows(moved, truth)


def test_still_indian_pines_is_untouched(indian_pines):
    assert_untouched(indian_pines)


@pytest.mark.parametrize(
    ("pattern", "mode"), [("38_*", "fluorescence"), ("38_*", None), ("*golgi*", None), ("*mito tr*", None)]
)
def test_still_dyes_are_untouched_and_keep_their_dark_bands(pattern, mode):
    (path,) = shared("fluorescence-lsm-5dyes").glob(pattern)
    assert_untouched(list(tifffile.imread(path).astype(np.float32)), mode)


def test_still_jasper_ridge_is_untouched():
    counts = loadmat(shared("jasper-ridge") / "jasperRidge2_R198.mat")["Y"]
    assert_untouched(list(counts.reshape(198, 100, 100).astype(np.float32)))


def test_the_colour_fringes_of_the_cave_lens_are_undone_and_no_band_is_lost():
    paths = sorted(shared("cave-chart-and-stuffed-toy").glob("*.png"))
    results = registered([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths])
    centres = np.array([frame.header.transform for frame in results]) @ [256, 256, 1]
    assert np.abs(centres - 256).max() < 0.4


ROWS, COLUMNS = np.mgrid[:100, :120]


@pytest.mark.parametrize(
    ("scene", "noise", "mode"),
    [
        (np.full(ROWS.shape, 0.4), 0, "reflectance"),
        (np.full(ROWS.shape, 0.4), 0.01, "reflectance"),
        (np.zeros(ROWS.shape), 1, "fluorescence"),
        (1 - ((ROWS - 40) ** 2 + (COLUMNS - 60) ** 2) / 2e4, 0.003, "reflectance"),
        (1 + 0.3 * np.sin(COLUMNS / 3), 0.01, "reflectance"),
        (np.where(COLUMNS < 60, 0.2, 0.6), 0.01, "reflectance"),
        (np.random.default_rng(1).random((31, 43)), 0.1, None),
        (np.ones((1, 1)), 0.1, None),
    ],
    ids=["flat", "noise", "dark", "vignette", "stripes", "edge", "tiny", "one pixel"],
)
def test_frames_without_measurable_motion_are_untouched(scene, noise, mode):
    random = np.random.default_rng(0)
    assert_untouched([random.normal(scene, noise).astype(np.float32) for _ in range(12)], mode)


def test_lines_pass_and_a_new_image_starts_afresh():
    warm_up()
    bands = [picture("coins"), np.roll(picture("coins"), 5, 0)]
    stage, frames = Register(), as_frames(bands)
    stage.start(describe(bands).replace(sweep="lines"), None)
    assert all(output is frame for frame in frames for output in stage.push(frame))
    for frame in frames:
        stage.start(describe(bands), None)
        assert [output.header.transform for output in stage.push(frame)] == [IDENTITY]
