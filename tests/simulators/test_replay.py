from types import SimpleNamespace

import numpy as np
import pytest

from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.errors import InputError
from bandloom.simulators.bench import Bench, BenchConfig
from bandloom.simulators.scenes.replay import scene_from_cube


def cube(values, wavelengths, **facts):
    image = ImageDescription(
        name="image", shape=values.shape, dtype=values.dtype.name, wavelengths_nm=wavelengths, **facts
    )
    return SimpleNamespace(name="sample.hdr", image=image, band=values.__getitem__)


def flat(*levels, dtype="float32"):
    return np.array(levels, dtype)[:, None, None] * np.ones((3, 5), dtype)


def test_unsorted_and_repeated_bands_are_interpolated_and_the_ends_held():
    scene = scene_from_cube(cube(flat(0.8, 0.1, 0.3), (700, 500, 500)))
    assert scene.shape == (3, 5)
    assert [scene.reflectance(nm)[0, 0] for nm in (450, 600, 900)] == pytest.approx([0.2, 0.5, 0.8], abs=1e-4)


@pytest.mark.parametrize(
    ("values", "scale", "expected"),
    [
        (flat(1000, 2000, dtype="uint16"), 1, 0.45),
        (flat(1000, 2000, dtype="uint16"), 1e-4, 0.1),
        (flat(30, 90), 1, 0.3),
        (flat(0.3, 1.1), 1, 0.3),
        (flat(np.nan, 0.5), 1, 0),
    ],
)
def test_values_become_reflectances(values, scale, expected):
    scene = scene_from_cube(cube(values, (600, 2000), scale=scale))
    assert scene.reflectance(450) == pytest.approx(expected, abs=1e-4)


def test_a_large_cube_keeps_its_spectra_in_fewer_components():
    rng = np.random.default_rng(0)
    values = (rng.random((100, 20)) @ rng.random((20, 400)) / 20).reshape(100, 20, 20)
    sample = cube(values, tuple(range(450, 950, 5)))
    whole, compressed = scene_from_cube(sample), scene_from_cube(sample, max_values=1000)
    assert (len(whole.maps), len(compressed.maps)) == (100, 32)
    assert np.allclose(whole.reflectance(633), compressed.reflectance(633), atol=1e-5)


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (cube(flat(1, 2), None), "no wavelengths"),
        (cube(flat(1, 2), (0.5, 0.6)), "their unit"),
        (cube(flat(0, 0), (500, 600)), "above zero"),
        (cube(flat(1, 2), (500, 600), mode="reflectance"), "raw counts"),
    ],
)
def test_a_cube_that_cannot_be_a_scene_is_refused(sample, cause):
    with pytest.raises(InputError, match=f"sample.hdr .*{cause}"):
        scene_from_cube(sample)


def test_the_bench_replays_a_file_and_names_a_missing_one(tmp_path):
    config = BenchConfig(scene=str(tmp_path / "cube.hdr"))
    with pytest.raises(InputError, match=r"cube\.hdr"), Bench(config):
        pass
    values = np.random.default_rng(0).random((2, 20, 30), np.float32)
    values.tofile(tmp_path / "cube.raw")
    (tmp_path / "cube.hdr").write_text(
        "ENVI\nsamples = 30\nlines = 20\nbands = 2\nheader offset = 0\ndata type = 4\ninterleave = bsq\n"
        "byte order = 0\nwavelength units = nm\nwavelength = {500, 600}\n"
    )
    with Bench(config) as bench:
        bench.set_subject(4, seed=1)
        assert np.allclose(bench.reflectance(850), values[1], atol=1e-5)
        assert not bench.truth().labels.any()


def test_glare_does_not_darken_a_calibrated_cube():
    scene = scene_from_cube(cube(flat(0.3, 3), (600, 2000), mode="reflectance", prepared=True))
    assert scene.reflectance(450) == pytest.approx(0.3, abs=1e-4)
