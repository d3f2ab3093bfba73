"""A model on other grids of bands than its own."""

import numpy as np
import pytest
import tifffile

import bandloom as bl
from bandloom.pipeline.classification.resampling import Resampler
from bandloom.protocols.models.resampling import plan_resampling
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy, toy_model


def toy_at(nm, **options):
    """The toy subject, measured at other wavelengths."""
    (_, truth), rng = toy(9), np.random.default_rng(9)
    band = (np.array(nm)[:, None, None] - 500) / 10
    spectra = (0.3 + 0.02 * band) * (1 - 0.25 * np.exp(-(((band - 2 - 5 * (truth == 7)) / 3) ** 2)))
    values = spectra * rng.uniform(0.8, 1.2, truth.shape) * rng.normal(1, 0.01, spectra.shape)
    return ArrayCube(values.astype(np.float32), tuple(map(float, nm)), **options), truth


@pytest.mark.parametrize("sweep", ["bands", "lines"])
@pytest.mark.parametrize("nm", [range(502, 700, 10), range(481, 720, 3), range(696, 490, -10)], ids=str)
def test_a_finer_or_offset_grid_gives_the_map_and_says_so(nm, sweep, tmp_path):
    cube, truth = toy_at(nm, sweep=sweep)
    found = bl.classify(cube, toy_model())
    assert np.mean(found.labels == truth) > 0.98
    bl.write_map(found, tmp_path / "map.tif")
    assert "Resampled" in tifffile.tiffcomment(tmp_path / "map.tif") and "Resampled" in repr(found)


def test_a_grid_that_has_the_models_bands_is_not_resampled():
    assert bl.classify(toy_at(range(490, 700, 5))[0], toy_model()).header.notes == ()


@pytest.mark.parametrize("nm", [range(495, 720, 20), range(507, 720, 10), range(501, 680, 2)], ids=str)
def test_a_coarser_or_shorter_grid_is_refused(nm):
    with pytest.raises(bl.InputError, match="lacks"):
        bl.classify(toy_at(nm)[0], toy_model())


def test_a_straight_spectrum_is_exact_and_a_lost_band_spoils_just_its_neighbours():
    nm = np.arange(503.0, 700, 10)
    cube = ArrayCube(np.float32(nm)[:, None, None] * np.ones((2, 2), np.float32), tuple(nm))
    resampler = Resampler(plan_resampling(WAVELENGTHS, cube.image))
    frames = [each for frame in cube.frames(unusable=[5]) for each in resampler.push(frame)]
    np.testing.assert_allclose([each.pixels[0, 0] for each in frames], WAVELENGTHS, rtol=1e-6)
    assert [WAVELENGTHS[each.header.index] for each in frames if not each.header.usable] == [550, 560]
