import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from bandloom.analysis.cubes import open_image
from bandloom.analysis.registration import register
from bandloom.analysis.scans import alignments
from bandloom.cli.data.register import register as command
from bandloom.protocols.errors import InputError
from bandloom.simulators.phantom import make_phantom
from tests.made_scans import corner_error, placing, seen, write_scan

SHAPE = (120, 160)
SUBJECT = make_phantom(1, SHAPE)
BANDS = (540, 560, 580, 600, 620)
MOTION = [placing(x=1.5 * band, y=-0.75 * band) for band in range(5)]
POINTS = np.array([[20, 20, 1], [140, 25, 1], [30, 100, 1], [130, 105, 1]])


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    bands = [seen(SUBJECT.reflectance(nm), pose) for nm, pose in zip(BANDS, MOTION, strict=True)]
    bands[3] *= 0
    images = {"a": (bands, {"wavelengths_nm": BANDS})}
    return write_scan(tmp_path_factory.mktemp("scan") / "a.zarr", images, exposures_ms=[9, 8, 5, 7, 9]).path


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def table(path, heading, poses):
    rows = [
        f"{name},p{point},{x},{y}"
        for name, pose in poses.items()
        for point, (x, y, _) in enumerate(POINTS @ pose.T)
    ]
    path.write_text("\n".join([f"{heading},point,x,y", *rows]))
    return path


@pytest.mark.parametrize(
    ("options", "reference", "out"),
    [
        ([], 0, "out.zarr"),
        (["--reference", "560nm"], 1, "out.hdr"),
        (["--method", "mi"], 2, "out.ome.tif"),
        (["--method", "mi", "--reference", "4"], 4, "out.zarr"),
    ],
)
def test_each_method_aligns_to_the_chosen_band(scan, tmp_path, options, reference, out):
    result = run(scan, *options, "--out", tmp_path / out)
    assert (result["reference_band"], result["unusable_bands"]) == (reference, [3])
    assert np.shape(result["transforms"]) == (5, 2, 3)
    written = open_image(tmp_path / out)
    assert np.isnan(written.band(3)).all()
    for band in (0, 1, 2, 4):
        truth = MOTION[band] @ np.linalg.inv(MOTION[reference])
        assert corner_error(result["transforms"][band], truth, SHAPE) < 0.5
        expected = seen(SUBJECT.reflectance(BANDS[band]), MOTION[reference])
        assert np.nanmean(np.abs(written.band(band) - expected)) < 0.006


def test_bands_between_landmarks_are_interpolated(scan, tmp_path):
    marks = table(tmp_path / "marks.csv", "nm", {540: MOTION[0], 620: MOTION[4]})
    result = run(scan, "--method", "landmarks", "--landmarks", marks)
    assert result["interpolated_bands"] == [1, 2, 3]
    np.testing.assert_allclose(result["transforms"], np.array(MOTION)[:, :2], atol=1e-6)


def test_landmarks_align_an_image_that_shares_no_detail(tmp_path):
    spot = np.zeros(SHAPE)
    spot[50:53, 70:73] = 0.5
    images = {"a": ([SUBJECT.reflectance(560)], {}), "gfp": ([spot], {"mode": "fluorescence"})}
    scan = write_scan(tmp_path / "scan.zarr", images)
    assert run(scan.path)["acquisitions"] == {"gfp": None}
    marks = table(tmp_path / "marks.csv", "acquisition", {"a": MOTION[0], "gfp": MOTION[4]})
    run(scan.path, "--acquisition", "gfp", "--landmarks", marks, "--onto", "a", "--out", tmp_path / "gfp.hdr")
    assert corner_error(alignments(scan)["gfp"].transform, MOTION[4], SHAPE) < 1e-6
    assert np.argwhere(open_image(tmp_path / "gfp.hdr").band(0) > 75).mean(axis=0).tolist() == [54, 65]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "best"}, "no registration method"),
        ({"method": "landmarks"}, "go together"),
        ({"reference": 560}, "from 0 to 4"),
        ({"reference": "561nm"}, "nearest is at 560"),
        ({"reference": 3}, "band 3 is blank"),
        ({"reference": 3, "method": "mi"}, "no band can be aligned"),
    ],
)
def test_bad_requests_name_their_cause(scan, options, cause):
    with pytest.raises(InputError, match=cause):
        register(open_image(scan), **options)
