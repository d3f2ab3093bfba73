"""What a header or the user says about a cube's values is honoured."""

import csv
import json

import numpy as np
import pytest
import spectral.io.envi
from typer.testing import CliRunner

import bandloom as bl
from bandloom.analysis.reports import exports
from bandloom.cli.main import build
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.errors import InputError
from bandloom.protocols.models.model import Bands
from bandloom.protocols.plan import Plan
from bandloom.store.cubes import open_cube
from bandloom.store.labels import regions_of

NM = [500.0, 550.0, 600.0]


def save(path, value, lines="", dtype="u2", rows=8):
    values = np.broadcast_to(value, (rows, 8, 3)).astype(dtype)
    spectral.io.envi.save_image(str(path), values, metadata={"wavelength": NM}, force=True)
    path.write_text(f"{path.read_text()}\n{lines}\n", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("scan", "white"),
    [
        ("tint = 20", "tint = 10"),
        ("integration time = 20", "Integration Time = 10.0"),
        (";Exposure (ms) = 20.0", "; Exposure (ms) = 10"),
        ("exposure time = 20 ms", "exposure time = 0.01 s"),
        ("exposure_time_us = 20000", "ExposureTime [ms] = 10"),
        ("integration time (µs) = 20000", "integration time = 1e1"),
        ("shutter = 20,0\ngain = 0", "shutter = 10,0\ngain = 0.0"),
        (
            "description = {\nFrameperiod = 9\nIntegration time = 5000\n}",
            "description = {Integration time = 2500}",
        ),
        ("exposure = {20, 40, 20}", "exposure = {10, 20, 10}"),
        ("tint1 = 20\nvimg1 = {1, 2}\ntint2 = 8\nvimg2 = {3, 3}", "exposure times = {10, 10, 4}"),
    ],
)
def test_exposures_under_each_vendors_key(tmp_path, scan, white):
    references = {"white": save(tmp_path / "w.hdr", 1100, white), "dark": save(tmp_path / "d.hdr", 100, scan)}
    np.testing.assert_allclose(bl.open(save(tmp_path / "a.hdr", 700, scan), **references), 0.3, rtol=1e-6)


@pytest.mark.parametrize(
    ("white", "dark", "message"), [("gain = 6", "", "gain of 6"), ("", "tint = 5", "exposure of 5")]
)
def test_references_that_cannot_be_scaled_are_refused(tmp_path, white, dark, message):
    references = {"white": save(tmp_path / "w.hdr", 1100, white), "dark": save(tmp_path / "d.hdr", 100, dark)}
    with pytest.raises(InputError, match=message):
        open_cube(save(tmp_path / "a.hdr", 700, "tint = 20\ngain = 0"), **references)


@pytest.mark.parametrize("ending", ["img", "ome.tif", "mat"])
def test_exposures_survive_an_export(tmp_path, ending):
    cube, white = tmp_path / f"cube.{ending}", tmp_path / f"white.{ending}"
    exports.export_raw(save(tmp_path / "a.hdr", 600, "tint = 20"), cube)
    exports.export_raw(save(tmp_path / "w.hdr", 1000, "tint = 10"), white)
    np.testing.assert_allclose(bl.open(cube, white=white, dark="none"), 0.3, rtol=1e-6)


@pytest.mark.parametrize("has_own_dark", [False, True])
def test_a_specim_capture_brings_its_references(tmp_path, has_own_dark):
    (capture := tmp_path / "capture").mkdir()
    save(capture / "7.hdr", 700, "tint = 20")
    save(capture / "DARKREF_7.hdr", 100, "tint = 20", rows=1)
    save(capture / "WHITEREF_7.hdr", 1060 if has_own_dark else 1100, "tint = 10", rows=1)
    if has_own_dark:
        save(capture / "WHITEDARKREF_7.hdr", 60, "tint = 10", rows=1)
    for folder in (tmp_path, capture):
        np.testing.assert_allclose(bl.open(folder), 0.3, rtol=1e-6)
        np.testing.assert_array_equal(bl.open(folder, raw=True), 700)
    exports.export_raw(tmp_path, tmp_path / "raw.mat")
    np.testing.assert_array_equal(bl.open(tmp_path / "raw.mat"), 700)
    with pytest.raises(InputError, match="being read"):
        exports.export_raw(tmp_path, capture / "7.hdr", overwrite=True)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("no data value = 3.402823466e+038", np.finfo("f4").max),
        ("NoData = -9999", -9999),
        ("data ignore value = 0\nnodata value = -1.1", -1.1),
    ],
)
def test_no_data_under_each_vendors_key(tmp_path, line, value):
    values = np.full((8, 8, 3), 0.3)
    values[0, :3] = value
    regions = regions_of(np.ones((8, 8), int), {1: "all"})
    exports.export_spectra(save(tmp_path / "a.hdr", values, line, "f4"), regions, tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (row["pixels"], row["550.0"]) == ("61", "0.3")


@pytest.mark.parametrize(
    ("value", "dtype", "line", "given"),
    [
        (0.3, "f4", "reflectance data = 1", None),
        (3000, "u2", "reflectance scale factor = 10000", None),
        (0.3, "f8", "", "reflectance"),
        (30, "u1", "", "Reflectance/100"),
    ],
)
def test_reflectance_fits_a_model_from_the_bench(tmp_path, value, dtype, line, given):
    cube = bl.open(save(tmp_path / "a.hdr", value, line, dtype), values=given, pixel_size=25)
    bench = ImageDescription(name="a", mode="reflectance", shape=(3, 1, 1), dtype="u2", wavelengths_nm=NM)
    assert Bands.of(bench).band_indices(cube.stored.image) == [0, 1, 2]
    # So does one that 0.2.0 trained on such files.
    assert Bands.of(bench.replace(mode=None)).band_indices(cube.stored.image) == [0, 1, 2]
    for name in ("b.hdr", "b.ome.tif", "b.zarr"):
        exports.export_raw(cube, tmp_path / name)
        again = bl.open(tmp_path / name)
        assert (again.quantity, again.image.pixel_size_um) == ("reflectance", (25, 25))
        np.testing.assert_allclose(again, 0.3, rtol=1e-6)


def test_a_model_classifies_a_cube_that_is_said_to_be_reflectance(tmp_path):
    labels = np.repeat([[1] * 4 + [2] * 4], 8, axis=0)
    values = np.where(labels[..., None] == 1, [0.2, 0.3, 0.4], [0.4, 0.3, 0.2])
    values += np.random.default_rng(0).normal(0, 0.005, values.shape)
    references = {"white": save(tmp_path / "w.hdr", 1000), "dark": "none"}
    example = bl.Example(bl.open(save(tmp_path / "a.hdr", values * 1000), **references), labels)
    model, path = bl.train([example], method="spectrum-knn"), save(tmp_path / "b.hdr", values, dtype="f4")
    with pytest.raises(InputError, match="`values='reflectance'`"):
        bl.classify(path, model)
    np.testing.assert_array_equal(bl.classify(bl.open(path, values="reflectance"), model).labels, labels)


def test_numbers_that_cannot_be_reflectance_are_not_taken_for_it(tmp_path):
    for line in ("reflectance scale factor = 4095", "reflectance data = 1", "reflectance scale factor = 1"):
        assert bl.open(save(tmp_path / "a.hdr", 30, line)).quantity == "as in the file"
    for options, message in [
        ({"values": "reflectance"}, "about 30.*reflectance/100"),
        ({"values": "shiny"}, "`values=` takes"),
        ({"pixel_size": -1}, "above 0"),
        ({"at": "second"}, "`at=` takes"),
    ]:
        with pytest.raises(InputError, match=message):
            bl.open(tmp_path / "a.hdr", **options)


def test_the_flags(tmp_path):
    path = save(tmp_path / "a.hdr", 0.3, dtype="f4")
    arguments = [
        "info",
        str(path),
        "--values",
        "reflectance",
        "--pixel-size",
        "12.5",
        "--at",
        "t=0",
        "--json",
    ]
    facts = json.loads(CliRunner().invoke(build(arguments), arguments).stdout)
    assert (facts["mode"], facts["calibrated"], facts["pixel_size_um"]) == ("reflectance", True, [12.5, 12.5])


def test_a_faulty_name_is_explained_in_words():
    with pytest.raises(InputError, match=r"'white light' cannot be a name: .* no spaces or accents\.$"):
        Plan.parse({"acquisitions": [{"name": "white light", "bands": "500:600:50"}]}, "plan")
