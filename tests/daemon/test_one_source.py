import csv

import numpy as np
import pytest
import tifffile

import bandloom as bl
from bandloom.pipeline.runner import registered_frames
from bandloom.store.cubes import open_cube
from tests.rigs import BANDS, bandloom, simulated, until
from tests.support.deforming_cubes import field_errors_px

RADIUS = 5


def clicked(rig, job, x, y, radius=RADIUS):
    return np.array(rig.client.spectrum(job, x, y, radius).values, float)


@pytest.mark.parametrize("deformation_px", [0, 5])
def test_every_interface_gives_the_same_numbers_beside_glare_on_a_moving_subject(tmp_path, deformation_px):
    with simulated(tmp_path / "home", shape=(120, 160), time_scale=0.3, deformation_px=deformation_px) as rig:
        job = rig.client.start_scan(bands=BANDS)
        until(lambda: rig.client.job(job).frames_stored)
        growing, so_far = bl.open(rig.client.job(job).path), []
        for least in 4, 16:
            until(lambda least=least: rig.client.job(job).frames_stored >= least)
            rig.client.pause()
            until(lambda: rig.client.status().light == "closed")
            so_far.append((clicked(rig, job, 80, 60, 0), growing.spectrum(80, 60)))
            rig.client.resume()
        job = rig.client.wait(job)
        stages = np.array([frame.pixels for frame in registered_frames(open_cube(job.path))])
        rows, columns = np.nonzero(np.isnan(stages[:, 20:-20, 20:-20]).any(axis=0))
        y, x = int(rows[0]) + 20 - RADIUS + 1, int(columns[0]) + 20
        click = clicked(rig, job, x, y)
        seen = [each for each in rig.bench.exposures() if each.lamps and each.target == "subject"]
        middle = open_cube(job.path).image.wavelengths_nm[12]
        truth = rig.bench.field([each for each in seen if each.wavelength_nm == middle][-1])
    products = bandloom("info", job.path)["products"]
    assert ("deformation" in str(products)) == bool(deformation_px)
    bandloom("register", job.path, "--fields", tmp_path / "fields.npy")
    assert np.nanmean(field_errors_px(np.load(tmp_path / "fields.npy")[12], truth)) < 0.5
    assert job.quality.motion_px > 1 and job.quality.glare > 0
    for spectra in so_far:
        for spectrum in spectra:
            count = np.isfinite(spectrum).sum()
            assert 4 <= count < len(stages)
            np.testing.assert_allclose(spectrum[:count], stages[:count, 60, 80], rtol=1e-5)

    square = np.zeros(stages.shape[1:], bool)
    square[y - RADIUS : y + RADIUS + 1, x - RADIUS : x + RADIUS + 1] = True
    values = stages[:, square]
    assert np.isnan(values).any()
    expected = values[:, np.isfinite(values).all(axis=0)].mean(axis=1)
    tifffile.imwrite(tmp_path / "square.tif", square.astype(np.uint8))
    bandloom("convert", job.path, tmp_path / "mean.csv", "--labels", tmp_path / "square.tif")
    bandloom("convert", job.path, tmp_path / "cube.hdr", "--reflectance")
    _, row = csv.reader((tmp_path / "mean.csv").read_text("utf-8-sig").splitlines())
    exported = np.fromfile(tmp_path / "cube.img", "<f4").reshape(stages.shape)
    cube = bl.open(job.path)
    for spectrum in (
        click,
        cube.spectrum(x, y, RADIUS),
        cube.mean(square),
        np.array(row[-len(stages) :], float),
    ):
        np.testing.assert_allclose(spectrum, expected, rtol=1e-5)
    for whole in exported, cube, growing:
        np.testing.assert_array_equal(whole, stages)
