import numpy as np
import pytest
from scipy import stats
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import points_in_poly

from bandloom.analysis.regions.estimators import RegionFeatures
from bandloom.pipeline.regions.features import (
    ColourImage,
    RegionMask,
    first_order,
    frequency_shares,
    mask_of,
    texture,
)
from bandloom.protocols.models.regions import FEATURES
from bandloom.protocols.scan import Region
from bandloom.store.labels import LabelRegion
from bandloom.store.labels.regions import outlined

WHOLE = slice(None), slice(None)
LEFT = np.tile(np.arange(60) < 30, (40, 1))


def pixels_of(region, shape):
    mask, patch = np.zeros(shape, bool), mask_of(region, shape)
    mask[patch.window] = patch.inside
    return mask


def picture():
    noise = np.random.default_rng(0).normal(1, 0.02, (3, 40, 60))
    return noise * np.where(LEFT, [[[0.3]], [[0.1]], [[0.1]]], [[[0.4]], [[0.4]], [[0.2]]])


@pytest.mark.parametrize("seed", range(5))
def test_outlines_cover_the_pixels_that_scikit_image_finds(seed):
    corners = np.random.default_rng(seed).uniform(-15, 55, (9, 2))
    centres = np.argwhere(np.ones((30, 40)))[:, ::-1]
    found = pixels_of(Region(name="tangle", outline=corners.tolist()), (30, 40))
    np.testing.assert_array_equal(found.ravel(), points_in_poly(centres, corners))


def test_holes_and_islands_survive_as_one_outline():
    inside = np.random.default_rng(0).random((20, 25)) < 0.6
    drawn = LabelRegion("speckle", None, (slice(3, 23), slice(7, 32)), inside)
    np.testing.assert_array_equal(pixels_of(outlined([drawn])[0], (30, 40)), drawn.mask((30, 40)))


def test_texture_agrees_with_scikit_image():
    rng = np.random.default_rng(0)
    levels = (rng.integers(0, 9, (24, 31)).cumsum(axis=1) % 256).astype(np.int16)
    levels[rng.random(levels.shape) < 0.2] = -1
    gaps, expected = np.abs(np.subtract.outer(range(256), range(256))), np.zeros((6, 4))
    for distance in range(1, 7):
        for step in range(4):
            reach = distance * np.sqrt(1 + step % 2)
            counts = graycomatrix(np.uint16(levels + 1), [reach], [step * np.pi / 4], 257, True)[1:, 1:]
            found = [graycoprops(counts, name).item() for name in ("contrast", "correlation", "ASM")]
            expected[distance - 1] += [*found, (counts[..., 0, 0] / counts.sum() / (1 + gaps)).sum()]
    np.testing.assert_allclose(texture(levels), expected.ravel() / 4)


def test_first_order_agrees_with_scipy():
    values = np.random.default_rng(0).gamma(2, 9, 500)
    levels = values.astype(int)
    spread = values.std(), stats.entropy(np.bincount(levels)), values.var()
    shape = stats.skew(values), stats.kurtosis(values, fisher=False)
    np.testing.assert_allclose(first_order(values, levels), [values.mean(), *spread, *shape])


def test_each_wave_falls_in_its_ring():
    y, x = np.mgrid[:40, :80]
    waves = 3 * np.sin(2 * np.pi * 0.125 * y) + np.cos(2 * np.pi * (0.3 * y + 0.3 * x))
    np.testing.assert_allclose(frequency_shares(waves), [0, 0, 0.75, 0, 0, 0, 0, 0, 0.25, 0], atol=1e-9)


def test_the_98_features_are_what_their_names_say():
    (row,) = RegionFeatures().fit_transform([(picture(), LEFT, ~LEFT)])
    found = dict(zip(FEATURES, row, strict=True))
    assert len(found) == 98
    assert np.isfinite(row).all()
    expected = {"red-to-green": 3, "red-to-green difference": 2, "green-to-blue ratio": 0.5, "mean": 0.16}
    expected |= {"michelson green": -0.6, "weber blue": 1 / 3, "mean ratio": 0.1598 / 0.3772}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.01)


def test_glare_and_its_rim_are_left_out_and_too_much_gives_a_reason():
    def features(planes, normals=(~LEFT,)):
        return ColourImage(planes).features(
            [RegionMask(WHOLE, LEFT)], [RegionMask(WHOLE, each) for each in normals]
        )[0]

    planes, mean = picture(), FEATURES.index("mean")
    planes[:, 9:16, 9:16] = 5
    planes[0, 10:15, 10:15] = np.nan
    assert features(planes)[mean] == pytest.approx(features(picture())[mean], rel=0.005)
    assert "no normal region" in features(planes, ())
    planes[0, :20, 30:] = np.nan
    assert "normal region that is glare" in features(planes)
    assert "blank" in features(np.zeros((3, 40, 60)))
