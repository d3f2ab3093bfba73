import numpy as np
import pytest

from bandloom.pipeline.classify import Classify
from bandloom.protocols.errors import BandloomError, InputError
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy, toy_model


@pytest.fixture(scope="module", params=["default", "linear"])
def stage(request):
    return Classify(toy_model(request.param))


def maps(stage, values, wavelengths=WAVELENGTHS, unusable=(), stop=None):
    cube = ArrayCube(values, wavelengths)
    stage.start(cube.image, None)
    provisional = [each for frame in list(cube.frames(unusable))[:stop] for each in stage.push(frame)]
    return provisional, next(iter(stage.finish()), None)


def test_a_map_at_every_tenth_and_the_final_one_last(stage):
    values, labels = toy(10)
    provisional, final = maps(stage, values)
    assert [each.header.bands_used for each in provisional] == list(range(2, 20, 2))
    assert all(each.header.provisional and 0.5 < each.header.accuracy <= 1 for each in provisional)
    assert (provisional[4].labels == labels).mean() > 0.98
    assert not final.header.provisional
    assert (final.labels == labels).mean() > 0.99
    np.testing.assert_allclose(final.probabilities.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(np.array([3, 7])[final.probabilities.argmax(axis=0)], final.labels)


def test_only_provisional_maps_of_big_frames_are_reduced(stage):
    values, _ = toy(10, shape=(205, 301))
    provisional, final = maps(stage, values)
    assert (provisional[0].header.reduction, provisional[0].labels.shape) == (2, (103, 151))
    assert (final.header.reduction, final.labels.shape) == (1, (205, 301))


def test_extra_bands_and_another_order_give_the_same_map(stage):
    values, _ = toy(10)
    _, plain = maps(stage, values)
    order = np.random.default_rng(0).permutation(21)
    more = np.concatenate([values, values[:1] * 9])[order]
    _, shuffled = maps(stage, more, tuple(np.array([*WAVELENGTHS, 900])[order]))
    np.testing.assert_allclose(shuffled.probabilities, plain.probabilities, atol=0.01)


def test_a_cube_that_does_not_fit_is_refused_at_the_start(stage):
    with pytest.raises(InputError, match="690 nm"):
        maps(stage, toy(10)[0][:-1], WAVELENGTHS[:-1])


@pytest.mark.parametrize(
    ("bands", "value"),
    [
        (np.s_[:], np.nan),
        (np.s_[:], np.inf),
        (np.s_[7:], np.nan),
        (np.s_[:], 5.0),
        (np.s_[:], 0.0),
        (np.s_[:], 0.4),
        (np.s_[12:15], 0.05),
    ],
    ids=["glare", "infinite", "left the view", "bright", "black", "grey", "unknown dye"],
)
def test_what_cannot_be_known_is_unclassified(stage, bands, value):
    values, labels = toy(10)
    values[bands, 10:30, 20:40] = value
    _, final = maps(stage, values)
    assert not final.labels[13:27, 23:37].any()
    np.testing.assert_array_equal(np.isnan(final.probabilities[0]), final.labels == 0)
    assert (final.labels[33:] == labels[33:]).mean() > 0.99


def test_sweeping_glare_and_a_swaying_edge_are_bridged(stage):
    values, labels = toy(10)
    for band in range(len(values)):
        values[band, 19:25, 2 * band : 2 * band + 6] *= 1.5
        values[band, 20:24, 2 * band + 1 : 2 * band + 5] = np.nan
    values[::3, -2:] = np.nan
    _, final = maps(stage, values)
    assert (final.labels[19:25, 8:] == labels[19:25, 8:]).mean() > 0.95
    assert ((final.labels == labels) | (final.labels == 0))[19:25].mean() > 0.99
    assert (final.labels[-2:] == labels[-2:]).mean() > 0.95


def test_a_glimpsed_pixel_has_a_class_only_where_its_own_bands_and_its_neighbours_agree(stage):
    values, labels = (each[..., :45] for each in toy(10))
    rare, common, at_edge = np.s_[20:24, 20:24], np.s_[20:24, 35:39], np.s_[:3, 35:39]

    def hidden_from(band, spot):
        hidden = values.copy()
        hidden[band:, *spot] = np.nan
        return maps(stage, hidden)[1].labels[spot]

    for spot in (rare, at_edge):
        assert (hidden_from(7, spot) == labels[spot]).all()
        assert not hidden_from(2, spot).any()
    assert not hidden_from(7, common).any(), "a lesion that shows only in later bands could lie there"
    values[:, *rare] = values[:, *common]
    assert not hidden_from(7, rare).any()


@pytest.mark.parametrize("unusable", [(0,), (4,), (8, 9), (19,)])
def test_unusable_frames_are_bridged(stage, unusable):
    values, labels = toy(10)
    values[list(unusable)] = 0
    assert (maps(stage, values, unusable=unusable)[1].labels == labels).mean() > 0.98


def test_no_final_map_from_too_few_bands_and_the_next_image_is_unharmed(stage):
    values, _ = toy(10)
    _, before = maps(stage, values)
    assert maps(stage, values, stop=19)[1] is None
    assert "19 of the 20" in stage.shortfall
    assert maps(stage, values, unusable=(3, 9, 15))[1] is None
    assert "3 of the 20" in stage.shortfall
    np.testing.assert_array_equal(maps(stage, values)[1].probabilities, before.probabilities)


def test_a_band_is_never_counted_twice(stage):
    cube = ArrayCube(toy(10)[0])
    stage.start(cube.image, None)
    stage.push(next(cube.frames()))
    with pytest.raises(BandloomError, match="twice"):
        stage.push(next(cube.frames()))
