import cv2
import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from bandloom.analysis.landmarks import fit_landmarks
from bandloom.pipeline.registration.multimodal.information import BINS, Information, _information
from bandloom.pipeline.registration.multimodal.mutual import match
from bandloom.pipeline.registration.multimodal.picture import Picture, warp_onto
from bandloom.simulators.phantom import make_phantom
from tests.made_scans import corner_error, placing, seen

SHAPE = (156, 208)
SUBJECT = make_phantom(1, SHAPE)


def noisy(picture, share=0.02):
    return picture + np.random.default_rng(1).normal(0, share * picture.mean(), picture.shape)


@pytest.mark.parametrize(
    ("other", "truth", "shape"),
    [
        (SUBJECT.reflectance(900), placing(1, 1.5, 14, -6), SHAPE),
        (1 / (SUBJECT.reflectance(450) + 0.05), placing(1.02, -2, -3, 4), SHAPE),
        (SUBJECT.reflectance(600), placing(1.12, 7, 8, 32), (208, 277)),
        (SUBJECT.reflectance(600), placing(0.7, 1, 3, 2), (110, 150)),
    ],
    ids=["infrared", "inverted", "finer camera", "coarser camera"],
)
def test_known_transforms_are_found_despite_shading_and_glare(other, truth, shape):
    fixed, moving = SUBJECT.reflectance(560), noisy(seen(other, truth, shape))
    moving *= np.linspace(0.5, 1.2, shape[1])
    fixed[60:70, 80:95] = moving[60:70, 80:95] = np.nan
    found = match(Picture(fixed), Picture(moving))
    assert corner_error(found.transform, truth, SHAPE) < 0.6


@pytest.mark.parametrize(
    "other",
    [
        *(make_phantom(subject, SHAPE).reflectance(560) for subject in (2, 3)),
        noisy(np.ones(SHAPE)),
        np.zeros(SHAPE),
        np.full(SHAPE, np.nan),
        SUBJECT.reflectance(560)[:20],
    ],
)
def test_pictures_with_nothing_in_common_get_no_transform(other):
    found = match(Picture(SUBJECT.reflectance(560)), Picture(other))
    assert found.transform is None
    assert found.problem


def test_the_information_is_that_of_its_histogram():
    rng = np.random.default_rng(0)
    fixed = rng.uniform(-1, 1, 200_000)
    moving = np.clip(fixed**2 + rng.normal(-0.3, 0.2, fixed.shape), -0.99, 0.99)
    zeros = np.zeros((len(fixed), 2))
    ours, _ = _information(fixed, np.c_[moving, zeros], zeros, np.zeros(len(fixed), int), np.zeros((1, 6)))
    # Spreading by a quadratic spline is the same as binning after two uniform jitters.
    jittered = (moving + 1) * BINS / 2 + rng.random((2, len(fixed))).sum(axis=0)
    expected = mutual_info_score(((fixed + 1) * BINS / 2).astype(int), jittered.astype(int))
    assert ours == pytest.approx(expected, rel=0.02)


def test_the_gradient_agrees_with_differences():
    truth = placing(1.1, 8, -15, 5)
    pictures = Picture(SUBJECT.reflectance(560)), Picture(seen(SUBJECT.reflectance(600), truth))
    information, step = Information(*pictures, truth, 1), np.array([0.4, -0.3, 0.5, 0.2, 0.3, -0.4])
    ahead, behind = ([information.measure(step + by * each)[0] for each in np.eye(6)] for by in (0.02, -0.02))
    slopes = np.subtract(ahead, behind) / 0.04
    assert np.abs(information.measure(step)[1].sum(axis=0) - slopes).max() < 0.1 * np.abs(slopes).max()


def test_landmarks_agree_with_opencv_and_show_a_slip():
    points = np.array([[10.0, 10], [190, 20], [30, 140], [180, 150], [100, 70], [60, 100]])
    marked = cv2.transform(points[None], placing(1.3, 20, 5, 70)[:2])[0]
    expected = cv2.getAffineTransform(np.float32(points[:3]), np.float32(marked[:3]))
    np.testing.assert_allclose(fit_landmarks(points, marked).transform, expected, atol=1e-3)
    marked[4] += 20
    assert f"{marked[4, 0]:g}" in fit_landmarks(points, marked).problem
    assert "one line" in fit_landmarks(points[:, [0, 0]], points).problem
    assert "3 are needed" in fit_landmarks(points[:2], points[:2]).problem


def test_labels_keep_their_values_and_floats_are_interpolated():
    pixels = np.array([[1, 9, 70_000]] * 2)
    assert warp_onto(pixels, placing(x=0.75), (1, 3)).tolist() == [[9, 70_000, 0]]
    assert warp_onto(pixels == 9, placing(x=0.75), (1, 3)).tolist() == [[True, False, False]]
    np.testing.assert_allclose(warp_onto(pixels / 1, placing(x=0.75), (1, 3)), [[7, 52_502.25, np.nan]])
